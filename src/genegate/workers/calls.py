"""Seeing which call into the user's code a thread is in, at no cost to that thread."""

import sys
from pathlib import Path
from types import FrameType
from typing import NamedTuple

_CALLERS_OF_USER_CODE = ("genegate.envs.", "genegate.collect.", "genegate.usercode")


class Call(NamedTuple):
    serial: int  # the same for as long as it is the same call
    name: str
    place: str = ""  # the line that it has reached


class CallSampler:
    """Every call has a frame of its own, so a frame that is seen twice has not returned."""

    def __init__(self, thread: int) -> None:
        self._thread = thread
        self._frame: FrameType | None = None
        self._serial = 0

    def close(self) -> None:
        """A frame that is held at exit keeps its simulator, whose library may then complain."""
        self._thread, self._frame = 0, None  # no thread has that id

    def sample(self) -> Call | None:
        frames = _frames_in_user_code(sys._current_frames().get(self._thread))
        if not frames:
            self._frame = None
            return None
        if frames[-1] is not self._frame:
            self._frame, self._serial = frames[-1], self._serial + 1
        name = frames[-1].f_code.co_name
        # Wrappers pass a call on under its own name, so the innermost is the simulator's.
        own = next(frame for frame in frames if frame.f_code.co_name == name)
        place = f"{Path(own.f_code.co_filename).name}, line {own.f_lineno}"
        return Call(self._serial, own.f_code.co_qualname, place)


def _frames_in_user_code(frame: FrameType | None) -> list[FrameType]:
    """From the innermost frame out to the one that genegate called."""
    frames: list[FrameType] = []
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith("genegate."):
            return frames if module.startswith(_CALLERS_OF_USER_CODE) else []
        frames.append(frame)
        frame = frame.f_back
    return []
