"""The linker: gives each piece of work its op, module, line, phase and step."""
