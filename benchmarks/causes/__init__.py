"""How often `why` is right, on random programs with one planted fault or none."""
