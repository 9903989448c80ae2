"""A terminal debugger for traced tensors."""

__version__ = "0.1.0"
