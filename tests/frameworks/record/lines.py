"""Finding the line that a finding should name."""

import linecache


def text_at(source):
    """The line of a JSON finding's `source`, or of a Frame."""
    file, line = (source["file"], source["line"]) if isinstance(source, dict) else source[:2]
    return linecache.getline(file, line).strip()
