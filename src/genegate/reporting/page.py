"""One self-contained HTML page, of sections that hold sentences, tables and charts."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import jinja2

from genegate.reporting import figures, tables
from genegate.reporting.groups import Entry, Task, differing
from genegate.reporting.progress import number
from genegate.reporting.tables import Table
from genegate.reporting.verdict import Verdict
from genegate.runs.records import RunRecord

METHOD = (
    "IQM is the interquartile mean of the runs' final scores, and its interval is a bootstrap "
    "over seeds. Failed runs rank last. A difference is clear if a two-sided rank test gives "
    "p ≤ 0.05, and a winner must clearly beat every other entry. Curves are the median training "
    "score over seeds, within the lowest and the highest; they include exploration, so they differ "
    "from final scores. Steps and seconds are medians, to where a run's training score first "
    "reaches the stated one."
)
_MOST_VALUE_LETTERS = 200


@dataclass
class Section:
    title: str
    sentence: str = ""
    tables: Sequence[Table] = ()
    charts: Sequence[str] = ()  # SVG, whose text is escaped already
    details: list["Section"] = field(default_factory=list)  # folded
    unfolded: bool = False


def page(title: str, sections: Sequence[Section], footnote: str = METHOD) -> bytes:
    loader = jinja2.PackageLoader(__package__, "")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    template = templates.get_template("page.html.jinja")
    return template.render(title=title, sections=sections, footnote=footnote).encode()


def sections_of(tasks: Sequence[Task], verdicts: Sequence[Verdict]) -> list[Section]:
    overall = [Section(v.task, v.summary, tables.tables_of(v)) for v in verdicts[len(tasks) :]]
    return overall + [_task_section(*pair) for pair in zip(tasks, verdicts, strict=False)]


def _task_section(task: Task, verdict: Verdict) -> Section:
    unit = task.runs[0].unit
    charts = [figures.learning_curve(task, against) for against in (unit, "seconds")]
    details = [_run_section(entry, run) for entry in task.entries for run in entry.runs]
    details = _settings_sections(task) + details
    return Section(task.name, verdict.summary, tables.tables_of(verdict, unit), charts, details)


def _settings_sections(task: Task) -> list[Section]:
    methods = [entry.method for entry in task.entries]
    conflicts: list[list[str]] = []
    others: list[list[str]] = []
    header = ["Setting", *(entry.name for entry in task.entries)]
    for name in differing(methods):
        row = [name, *(_brief(method.get(name, "-")) for method in methods)]
        (conflicts if len({*row[1:]} - {"-"}) > 1 else others).append(row)
    return [
        Section(title, tables=[Table(header, rows)], unfolded=rows is conflicts)
        for title, rows in (("Settings that differ", conflicts), ("Settings of only some", others))
        if rows
    ]


def _run_section(entry: Entry, run: RunRecord) -> Section:
    done, result = run.columns[run.unit].max(initial=0), run.result
    outcome = run.state if run.score is None else number(run.score)
    title = f"{entry.name}, seed {run.config.get('seed')}: {outcome}, after {done:,.0f} {run.unit}"
    title += ", short of its budget" * run.stopped_early
    if "returns" in result:
        sentence = f"Scoring episodes: {_brief('; '.join(map(number, result['returns'])))}"
    elif "x" in result:
        sentence = f"At {_brief(result['x'])}"
    else:
        sentence = result.get("failure", "It is still going, or was stopped.")
    charts = figures.run_figures(run) if done else []
    unfolded = run.state == "failed" or bool(charts and run is entry.runs[0])
    return Section(title, sentence, (), charts, unfolded=unfolded)


def _brief(value: object) -> str:
    text = str(value)
    return text if len(text) <= _MOST_VALUE_LETTERS else f"{text[:_MOST_VALUE_LETTERS]}…"
