"""What stands in for our marks and lines where the output's encoding lacks them."""

from __future__ import annotations

# None becomes ?, which means unknown, and no shade becomes a heatmap's mark for a bad cell.
_STAND_INS = {
    "…▸‹›↑↓←→┃━": "~><>^v<>#=",  # noqa: RUF001
    "▁▂▃▄▅▆▇█": "_.:-=+*#",
    "▏▎▍▌▋▊▉": ":::::::",
    "·░▒▓": ".:o%",
}
MARKS = str.maketrans("".join(_STAND_INS), "".join(_STAND_INS.values()))
MARKS_AND_LINES = MARKS | str.maketrans("─│┌┐└┘", "-|++++")
