"""What every study is asked, and what it answers."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from genegate.reporting.page import Section
from genegate.reporting.progress import clock
from genegate.settings.jobs import StudySettings


@dataclass(frozen=True)
class Request:
    settings: StudySettings
    folder: Path
    ray: str | None
    progress: bool

    def announce(self, work: str, seconds: float) -> None:
        if self.progress:
            print(
                f"This is {work}: roughly {clock(seconds)} here, less what is done.",
                file=sys.stderr,
            )


@dataclass(frozen=True)
class Findings:
    title: str
    sections: Sequence[Section]
    footnote: str
    runs: Sequence[dict[str, Any]]  # the rows of `scores.csv`
    fields: dict[str, Any] = field(default_factory=dict)  # for the JSON
