"""The ways in. Each is thin, and is imported only when it is used."""
