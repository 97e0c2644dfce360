"""Writing the page for any run folders."""

import re
from contextlib import suppress
from os import PathLike
from pathlib import Path

from genegate.errors import InputError
from genegate.reporting.groups import tasks_of
from genegate.reporting.page import facts_of, page, sections_of
from genegate.reporting.verdict import verdicts_of
from genegate.runs.records import Criterion, runs_under
from genegate.settings.jobs import CompareSettings
from genegate.targets import check_replaceable
from genegate.writing import write_atomically, writing_to

REPORT_FILE = "report.html"
_SIGNATURE = re.compile(
    rb"\A<!doctype html>.*default-src 'none'; style-src 'unsafe-inline'; img-src data:\">",
    re.DOTALL,
)


def report(
    *folders: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    target: float | None = None,
    metric: str | None = None,
    lower_is_better: bool = False,
) -> Path:
    """Write one HTML page on every run in or below `folders`, and return its path.

    Args:
        *folders: Runs of `train` or `minimize`, finished or not, or folders that hold them.
        out: The file to write. By default `report.html`: in the folder, if there is just one.
        target: The training score to time each run to.
        metric: As for `compare`.
        lower_is_better: As for `compare`.
    """
    target = CompareSettings.checked({"target": target}).target
    criterion = Criterion.checked(metric, lower_is_better)
    paths = [Path(folder).expanduser() for folder in folders]
    runs = {run.path.resolve(): run for path in paths for run in runs_under(path, criterion)}
    if not runs:
        raise InputError(f"there are no runs in {', '.join(map(str, paths)) or 'no folder'}")
    file = Path(out or (paths[0] if len(paths) == 1 else Path()) / REPORT_FILE).expanduser()
    if file.suffix.lower() not in (".html", ".htm") or not file.parent.is_dir():
        raise InputError(f"out must name an .html file in a folder that exists, unlike {file}")
    check_replaceable(file, "a report", _SIGNATURE)
    tasks = tasks_of(runs.values())
    title = ", ".join(path.resolve().name for path in paths[:3]) + ", …" * (len(paths) > 3)
    content = page(title, sections_of(tasks, verdicts_of(tasks, target)), facts=facts_of(tasks))
    with writing_to(file.parent):
        write_atomically(file, content)
    return file


def is_page(path: Path) -> bool:
    """Whether it is one of genegate's reports."""
    with suppress(OSError):
        return _SIGNATURE.search(path.read_bytes()[:1024]) is not None
    return False
