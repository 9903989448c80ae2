"""Whole processes of tfdbg-cli, timed beside TensorFlow's readers: `make bench`."""
