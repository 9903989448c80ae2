"""Each command is declared once, with click. It returns a Result and never prints."""
