"""One command or behaviour to a module. Each has `register(registry)`, and imports no other.

All are imported as gdb starts, so each imports whatever is large when it is first used.
"""
