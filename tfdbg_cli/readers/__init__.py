"""A module per format, each filling the one model. Nothing above this package asks which."""
