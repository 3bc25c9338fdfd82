"""Processes, their GPU sessions, and what more than one feature needs to know of them."""
