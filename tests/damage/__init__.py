"""Damage to dumps of every format: the seeded campaign, and the fuzzers."""
