"""`pyprof doctor --self-test`: record programs with known counts, and check them, here or elsewhere."""
