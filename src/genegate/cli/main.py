"""The entry point, which turns results and errors into output and an exit status."""

import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout

from genegate.cli.parser import parse
from genegate.errors import Error, InputError, RunError
from genegate.output import Forgiving, discard, forgiving

DONE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


def main(words: Sequence[str] | None = None) -> int:
    _open_closed_streams()
    with redirect_stderr(forgiving(sys.stderr)):
        try:
            with _results_on_stdout():
                return _run(sys.argv[1:] if words is None else words)
        except Error as error:
            for note in getattr(error, "__notes__", ()):
                print(note, file=sys.stderr)
            print(f"genegate: {error}", file=sys.stderr)
            return BAD_INPUT if isinstance(error, InputError) else FAILED
        except KeyboardInterrupt as interrupt:
            notes = getattr(interrupt, "__notes__", ())
            print("genegate: interrupted", *notes, sep="; ", file=sys.stderr)
            return INTERRUPTED


def _run(words: Sequence[str]) -> int:
    options = parse(words)
    # After parsing, so that --help is instant.
    from genegate.cli import commands
    from genegate.workers.watchdog import owning_the_process

    command, as_json = getattr(commands, options.pop("command")), options.pop("json", False)
    with _terminate_as_interrupt(), _stdout_to_stderr(), owning_the_process():
        result = command(**options)
    print(json.dumps(result.fields) if as_json else result.text)
    return FAILED if result.failed else DONE


def _open_closed_streams() -> None:
    """After `>&-`, the next file to be opened would become standard output."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        if getattr(sys, name) is None:
            discard(descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w", closefd=False))


@contextmanager
def _results_on_stdout() -> Iterator[None]:
    stdout = Forgiving(sys.stdout)
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(stdout))
        stack.callback(stdout.flush)
        yield
    if stdout.failure is not None:
        raise RunError(f"the work is done, but printing it failed: {stdout.failure.strerror}")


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
