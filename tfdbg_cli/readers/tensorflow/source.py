"""Source files as TensorFlow stores them: split at each newline, and nothing more."""

from collections.abc import Sequence


def decoded_lines(stored: Sequence[bytes]) -> list[str]:
    lines = [line.decode(errors="replace").rstrip("\r\n") for line in stored]
    return lines[:-1] if lines[-1:] == [""] else lines  # What follows the last newline.
