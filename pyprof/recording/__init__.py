"""Records a whole script for `pyprof run`: `launch` runs the script, and `nvtx` marks its ops."""
