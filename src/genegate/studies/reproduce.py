"""Running a study by name, and writing its page, figures and scores."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from genegate.errors import InputError, unknown_name
from genegate.jobs.report import is_page
from genegate.reporting import tables
from genegate.reporting.charts import side_by_side
from genegate.reporting.page import page
from genegate.runs.claims import check_absent, claim, holds_json_with
from genegate.runs.escaping import slug
from genegate.settings.jobs import StudySettings
from genegate.studies import coding, exploration, gated, toy
from genegate.studies.study import Findings, Request
from genegate.writing import write_atomically, writing_to

_FINDINGS_FILE = "findings.json"
_GRID = {"envs", "steps", "algos"}
# Each with the settings that mean nothing to it.
_STUDIES: dict[str, tuple[Callable[[Request], Findings], set[str]]] = {
    "toy": (toy.run, _GRID),
    "mujoco": (gated.mujoco, {"seed"}),
    "ablations": (gated.ablations, {"seed"}),
    "atari": (gated.atari, {"seed"}),
    "minatar": (gated.minatar, {"seed"}),
    "exploration": (exploration.run, {"seed", "algos"}),
    "coding": (coding.run, _GRID),
}


@dataclass(frozen=True)
class Reproduction:
    """Print it for the tables."""

    findings: Findings
    path: Path

    def as_dict(self) -> dict[str, Any]:
        found = self.findings
        every = [{"section": s.title, **t._asdict()} for s in found.sections for t in s.tables]
        return {**found.fields, "tables": every}

    def __str__(self) -> str:
        sections = self.findings.sections
        return tables.as_text((f"{s.title}. {s.sentence}", s.tables) for s in sections)


def reproduce(
    study: str,
    out: str | PathLike[str],
    *,
    ray: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> Reproduction:
    """Run a paper's experiment in the folder `out`, where the same call resumes it.

    `settings` are `quick` and the others that `genegate reproduce --help` lists.
    """
    if study not in _STUDIES:
        raise unknown_name("study", study, _STUDIES)
    run, unused = _STUDIES[study]
    for name in unused & settings.keys():
        raise InputError(f"the {study} study has no setting {name}")
    request = Request(StudySettings.checked(settings), Path(out).expanduser(), ray, progress)
    # The findings are written first, so they vouch for the files beside them.
    is_repeat = holds_json_with(request.folder / _FINDINGS_FILE, "tables")
    if not is_repeat:
        check_absent(request.folder, (_FINDINGS_FILE, "scores.csv"))
        if not is_page(request.folder / "report.html"):
            check_absent(request.folder, ["report.html"])
    with claim(request.folder), writing_to(request.folder):
        result = Reproduction(found := run(request), request.folder)
        contents = {
            _FINDINGS_FILE: json.dumps(result.as_dict()).encode(),
            "report.html": page(found.title, found.sections, found.footnote),
            "scores.csv": tables.as_csv(found.runs),
        }
        for section in (section for section in found.sections if section.charts):
            contents[f"{slug(section.title).lower()}.svg"] = side_by_side(section.charts).encode()
        if not is_repeat:  # only now are the figures' names known
            check_absent(request.folder, (name for name in contents if name.endswith(".svg")))
        for name, content in contents.items():
            write_atomically(request.folder / name, content)
    return result
