"""Runs a user's script in a child process, for `pyprof run`, `pyprof predict` and `pyprof try`.

A command gives the `Launcher` a `Program` to run and a `Task` to do beside it. In the parent, `relay` passes
signals on and `protection` can keep the script from changing files. In the child, `child` runs the script and
calls the task's methods. Nothing here imports torch, and recording uses only the standard library.
"""
