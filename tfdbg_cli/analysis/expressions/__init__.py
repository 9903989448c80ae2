"""NumPy expressions over tensors: what they may use, how large they may get, and their values."""
