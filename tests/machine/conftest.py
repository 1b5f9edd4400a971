from tests.nvtx.fixtures import listener, marked, one_thread, one_thread_in_scripts  # noqa: F401
