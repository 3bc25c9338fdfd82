"""The one registry."""

from cudaext_gdb.core.registry import Registry

registry = Registry()
