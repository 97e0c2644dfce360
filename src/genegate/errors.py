"""The errors that genegate raises, and the wording that they share."""

import difflib
import re
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Self

_LEAST_LIKENESS = 0.7
_MOST_NAMES_LISTED = 16


class Error(Exception):
    """The base of every error that genegate raises."""

    @classmethod
    def caused_by(cls, cause: BaseException, label: str) -> Self:
        """Report an exception from a user's code.

        Its traceback goes along as a note, which survives the trip from a worker process.
        """
        error = cls(f"{label} raised {type(cause).__name__}: {cause}")
        frames, package = cause.__traceback__, str(Path(__file__).parent)
        while frames and frames.tb_next and frames.tb_frame.f_code.co_filename.startswith(package):
            frames = frames.tb_next
        error.add_note("".join(traceback.format_exception(type(cause), cause, frames)).rstrip())
        return error


class InputError(Error, ValueError):
    """A name, setting or file is wrong. The command line exits with status 2."""


class RunError(Error, RuntimeError):
    """The work began and then failed. The command line exits with status 1."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """The error for a wrong name. It offers one that is near, or else all, if they are few."""
    options = list(dict.fromkeys(valid))
    near = {option.lower(): option for option in options if _is_near(name, option)}
    hint = ""
    if near:
        (nearest,) = difflib.get_close_matches(name.lower(), near, n=1, cutoff=0)
        hint = f"; did you mean {near[nearest]!r}?"
    elif 0 < len(options) <= _MOST_NAMES_LISTED:
        hint = f"; choose from {', '.join(options)}"
    return InputError(f"unknown {kind} {name!r}{hint}")


def _is_near(name: str, option: str) -> bool:
    """Whether `name` is `option` misspelt, or some of its words."""
    given, known = _words(name), _words(option)
    likeness = difflib.SequenceMatcher(None, "".join(given), "".join(known)).ratio()
    return bool(given) and (likeness >= _LEAST_LIKENESS or set(given) <= set(known))


def _words(name: str) -> list[str]:
    """Without dashes and a version, which make unrelated names look alike."""
    return re.findall(r"[^\W_]+", re.sub(r"-v\d+$", "", name.lower()))


def missing_extra(needed_by: str, extra: str) -> InputError:
    return InputError(f'{needed_by} needs the {extra} extra: pip install "genegate[{extra}]"')
