"""Turning arrays, tables, logs and other libraries' models into the parts of a Model."""
