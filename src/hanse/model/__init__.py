"""Typed records, with no behaviour that needs I/O."""
