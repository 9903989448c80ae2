"""Python's frames, as the model's."""

from __future__ import annotations

import os
from types import FrameType

from tfdbg_cli.model.source import Frame

MOST_FRAMES = 200  # The innermost are kept.
_OWN_FOLDER = os.path.dirname(__file__) + os.sep


def frames_from(frame: FrameType | None, stop: FrameType | None = None) -> list[Frame]:
    """Outermost first, without `stop` and its callers, and without the recorder's own."""
    frames: list[Frame] = []
    while frame is not None and frame is not stop and len(frames) < MOST_FRAMES:
        code = frame.f_code
        if not code.co_filename.startswith(_OWN_FOLDER):
            frames.append(Frame(code.co_filename, frame.f_lineno or 0, code.co_name))
        frame = frame.f_back
    return frames[::-1]
