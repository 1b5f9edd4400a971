"""Where in the program a moment is: its module, line, phase and named ranges."""
