"""Standard streams that cannot stop a job, whoever reads them and whatever they can encode."""

import codecs
import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO, cast

_READER_LEFT = (errno.EPIPE, errno.EINVAL)  # Windows gives the second
_IN_ASCII = {"─": "-", "…": "...", "≤": "<=", "≥": ">=", "±": "+/-"}


def _spell_out(error: Any) -> tuple[str, int]:
    text = error.object[error.start : error.end]
    return "".join(_IN_ASCII.get(c) or ascii(c)[1:-1] for c in text), error.end


codecs.register_error("genegate.spell_out", _spell_out)


class Forgiving:
    """Wraps a text stream. Once a write has failed, the rest are dropped."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None  # any but the reader's leaving, as `head` does

    def write(self, text: str) -> int:
        with self._dropping_failures():
            try:
                self._stream.write(text)
            except UnicodeEncodeError:
                encoding = self._stream.encoding
                self._stream.write(text.encode(encoding, "genegate.spell_out").decode(encoding))
        return len(text)

    def flush(self) -> None:
        with self._dropping_failures():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _dropping_failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as failure:
            if failure.errno not in _READER_LEFT:
                self.failure = failure
            with suppress(OSError):  # Python would try the buffered text again as it exits
                discard(self._stream.fileno())


def forgiving(stream: TextIO) -> TextIO:
    return cast(TextIO, Forgiving(stream))


def discard(descriptor: int) -> None:
    """Point a file descriptor, open or not, at the null device."""
    null = os.open(os.devnull, os.O_WRONLY)
    if null == descriptor:
        os.set_inheritable(null, True)
    else:
        os.dup2(null, descriptor)
        os.close(null)
