"""Expressions, from their text to bytecode that the engine runs in every thread."""
