"""Frames in, an MP4 or a GIF out. ffmpeg is run directly: imageio ignores its exit status."""

import os
import re
import subprocess
from pathlib import Path
from typing import NoReturn

import numpy as np

from genegate.errors import InputError, RunError

FORMATS = (".mp4", ".gif")
_MARK = b"Filmed by genegate"
SIGNATURE = re.compile(_MARK + rb"(\x00;)?\Z")

_FASTEST_GIF = 50  # frames a second; browsers stretch a shorter delay to a tenth of a second
# A palette for each frame, so that the film is never held in memory.
_PALETTES = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"
_EVEN_SIDES = "pad=ceil(iw/2)*2:ceil(ih/2)*2"


class Encoder:
    """Writes to `file` the video that is to be called `name`."""

    def __init__(self, file: Path, name: Path) -> None:
        self._file, self._name = file, name
        self._is_gif = name.suffix.lower() == ".gif"
        self._ffmpeg: subprocess.Popen[bytes] | None = None

    def add(self, frame: np.ndarray, rate: float) -> None:
        if self._ffmpeg is None:
            self._shape = frame.shape
            self._ffmpeg = subprocess.Popen(self._command(rate), stdin=subprocess.PIPE)
        if frame.shape != self._shape:
            raise InputError(f"render() gave a frame of {frame.shape} after one of {self._shape}")
        assert self._ffmpeg.stdin is not None
        try:
            self._ffmpeg.stdin.write(frame.tobytes())
        except OSError:
            self._fail()

    def finish(self) -> None:
        assert self._ffmpeg is not None
        self._ffmpeg.communicate()
        if self._ffmpeg.returncode:
            self._fail()
        try:
            self._sign()
        except OSError as cause:
            raise RunError(f"cannot write {self._name}: {cause.strerror}") from None

    def _command(self, rate: float) -> list[str]:
        import imageio_ffmpeg

        height, width, _ = self._shape
        source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {rate} -i -"
        if self._is_gif:
            thinning = f"fps={_FASTEST_GIF}:round=up," if rate > _FASTEST_GIF else ""
            target = f"-vf {thinning}{_PALETTES} -f gif"
        else:
            target = f"-vf {_EVEN_SIDES} -vcodec libx264 -pix_fmt yuv420p -crf 25 -f mp4"
        options = f"-y -v error -xerror {source} {target}".split()
        return [imageio_ffmpeg.get_ffmpeg_exe(), *options, str(self._file)]

    def _sign(self) -> None:
        """End with a block that players skip, by which a later film may replace this one."""
        with self._file.open("r+b") as file:
            if self._is_gif:  # a comment, before the closing semicolon
                file.seek(-1, os.SEEK_END)
                file.write(b"\x21\xfe" + bytes([len(_MARK)]) + _MARK + b"\x00;")
            else:
                file.seek(0, os.SEEK_END)
                file.write((8 + len(_MARK)).to_bytes(4) + b"free" + _MARK)
            file.flush()
            os.fsync(file.fileno())

    def _fail(self) -> NoReturn:
        cause = "ffmpeg failed"
        try:
            with self._file.open("ab") as file:  # the disk names a cause better than ffmpeg does
                file.write(bytes(2**16))
        except OSError as error:
            cause = str(error.strerror)
        raise RunError(f"cannot write {self._name}: {cause}")
