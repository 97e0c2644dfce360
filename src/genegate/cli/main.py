"""The entry point, which turns results and errors into output and an exit status."""

import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout

from genegate.cli.parser import parse
from genegate.errors import Error, InputError

DONE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


def main(words: Sequence[str] | None = None) -> int:
    try:
        options = parse(sys.argv[1:] if words is None else words)
        from genegate.cli import commands  # after parsing, so that --help is instant

        command, as_json = getattr(commands, options.pop("command")), options.pop("json", False)
        with _terminate_as_interrupt(), _stdout_to_stderr():
            result = command(**options)
    except Error as error:
        for note in getattr(error, "__notes__", ()):
            print(note, file=sys.stderr)
        print(f"genegate: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except KeyboardInterrupt as interrupt:
        print(
            "genegate: interrupted", *getattr(interrupt, "__notes__", ()), sep="; ", file=sys.stderr
        )
        return INTERRUPTED
    print(json.dumps(result.fields) if as_json else result.text)
    return FAILED if result.failed else DONE


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Keep standard output for the result, whatever a simulator prints, in C or in a worker."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
