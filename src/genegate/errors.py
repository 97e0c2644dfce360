"""The errors that genegate raises, and the wording that they share."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Self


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
    """The error for a misspelt name, with the nearest valid one."""
    by_lower_case = {option.lower(): option for option in valid}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0)
    hint = f"; did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    return InputError(f"unknown {kind} {name!r}{hint}")


def missing_extra(needed_by: str, extra: str) -> InputError:
    return InputError(f'{needed_by} needs the {extra} extra: pip install "genegate[{extra}]"')
