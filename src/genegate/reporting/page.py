"""One self-contained HTML page, of sections that hold sentences, tables and charts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

import jinja2

from genegate.reporting import figures, tables
from genegate.reporting.charts import NARROW, WIDE
from genegate.reporting.groups import Entry, Task, differing
from genegate.reporting.progress import number
from genegate.reporting.tables import Table
from genegate.reporting.verdict import NOTHING_TO_COMPARE, Verdict
from genegate.runs.files import CONFIG_FILE, read_versions
from genegate.runs.records import RunRecord

METHOD = (
    "IQM is the interquartile mean of the runs' final scores, and its interval is a bootstrap "
    "over seeds. Failed runs rank last. A difference is clear if a two-sided rank test gives "
    "p ≤ 0.05, and a winner must clearly beat every other entry. Curves are the median training "
    "score over seeds, within the lowest and the highest; they include exploration and "
    "evolution's candidates, so they differ from final scores. Against time, each step is drawn "
    "at the median time by which it was reached. Steps and seconds are medians, to where a run's "
    "training score first reaches the stated one."
)
_MOST_VALUE_LETTERS = 200
_MOST_CHARTS_UNFOLDED = 4


@dataclass
class Section:
    title: str
    sentence: str = ""
    tables: Sequence[Table] = ()
    charts: Sequence[str] = ()  # SVG, whose text is escaped already
    details: list["Section"] = field(default_factory=list)  # folded
    unfolded: bool = False
    main_charts: Sequence[tuple[str, str]] = ()  # each for a wide screen, and for a narrow one


def page(
    title: str,
    sections: Sequence[Section],
    footnote: str = METHOD,
    facts: Mapping[str, str] | None = None,
) -> bytes:
    loader = jinja2.PackageLoader(__package__, "")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    template = templates.get_template("page.html.jinja")
    facts = {"Written": date.today().isoformat(), **(facts or {})}
    return template.render(title=title, facts=facts, sections=sections, footnote=footnote).encode()


def facts_of(tasks: Sequence[Task]) -> dict[str, str]:
    """For the page's header."""
    runs = [run for task in tasks for run in task.runs]
    budgets = sorted({(run.budget, run.unit) for run in runs if run.budget})
    versions: dict[str, dict[str, None]] = {}
    for run in runs:
        for library, version in read_versions(run.path / CONFIG_FILE).items():
            versions.setdefault(library, {})[str(version)] = None
    each = " or ".join(f"{budget:,} {unit}" for budget, unit in budgets)
    return {
        "Budget": f"{each} for each of {len(runs):,} runs" if len(runs) > 1 else each,
        "Versions": ", ".join(f"{name} {' and '.join(seen)}" for name, seen in versions.items()),
    }


def sections_of(tasks: Sequence[Task], verdicts: Sequence[Verdict]) -> list[Section]:
    overall = [Section(v.task, v.summary, tables.tables_of(v)) for v in verdicts[len(tasks) :]]
    return overall + [_task_section(*pair) for pair in zip(tasks, verdicts, strict=False)]


def _task_section(task: Task, verdict: Verdict) -> Section:
    unit, sentence = task.runs[0].unit, verdict.summary
    if len(task.entries) == 1 and (only := verdict.standings[0]).iqm is not None:
        outcome = f"{only.name} reached {number(only.iqm)}."
        sentence = sentence.replace(NOTHING_TO_COMPARE, outcome, 1)
    main = [
        (figures.learning_curve(task, x, size=WIDE), figures.learning_curve(task, x, size=NARROW))
        for x in (unit, "seconds")
    ]
    charts = figures.other_curves(task)
    shown, more = charts[:_MOST_CHARTS_UNFOLDED], charts[_MOST_CHARTS_UNFOLDED:]
    details = [Section("More metrics", charts=more)] if more else []
    details += _settings_sections(task)
    details += [_run_section(entry, run) for entry in task.entries for run in entry.runs]
    its_tables = tables.tables_of(verdict, unit) + tables.finals_table(task)
    return Section(task.name, sentence, its_tables, shown, details, main_charts=main)


def _settings_sections(task: Task) -> list[Section]:
    """Those that differ between entries of one algorithm, and then each entry's own."""
    sections = []
    for algo in dict.fromkeys(entry.method["algo"] for entry in task.entries):
        entries = [entry for entry in task.entries if entry.method["algo"] == algo]
        if rows := [
            [name, *(_brief(entry.method.get(name, "-")) for entry in entries)]
            for name in differing([entry.method for entry in entries])
        ]:
            table = Table(["Setting", *(entry.name for entry in entries)], rows)
            sections.append(Section(f"Settings that differ in {algo}", "", [table], unfolded=True))
    for entry in task.entries:
        rows = [[name, _brief(value)] for name, value in entry.method.items()]
        sections.append(
            Section(f"Settings of {entry.name}", "", [Table(["Setting", "Value"], rows)])
        )
    return sections


def _run_section(entry: Entry, run: RunRecord) -> Section:
    done, result = run.columns[run.unit].max(initial=0), run.result
    outcome = run.state if run.score is None else number(run.outcome)
    title = f"{entry.name}, seed {run.config.get('seed')}: {outcome}, after {done:,.0f} {run.unit}"
    title += ", short of its budget" * run.stopped_early
    title += "; it samples its actions" * result.get("sampled", False)
    if "returns" in result:
        sentence = f"Scoring episodes: {_brief('; '.join(map(number, result['returns'])))}"
    elif "x" in result and "failure" not in result:
        sentence = f"At {_brief(result['x'])}"
    else:
        sentence = result.get("failure", "It is still going, or was stopped.")
    charts = figures.run_figures(run) if done else []
    return Section(title, sentence, (), charts, unfolded=run.state == "failed")


def _brief(value: object) -> str:
    text = str(value)
    return text if len(text) <= _MOST_VALUE_LETTERS else f"{text[:_MOST_VALUE_LETTERS]}…"
