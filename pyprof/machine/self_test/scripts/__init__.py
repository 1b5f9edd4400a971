"""The scripts that the self-test gives to `pyprof run`. `cli/self_test/scripts.py` says what each trace must hold."""
