"""The scripts that the self-test gives to `pyprof run`. `script_checks.py` says what each trace must hold."""
