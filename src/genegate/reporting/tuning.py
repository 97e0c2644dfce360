"""What the runs of `tune` show: as a sentence, as tables and as a page."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from genegate.evolution.ranges import Choice, Log, Parameter, storable
from genegate.reporting.charts import Line, line_chart
from genegate.reporting.page import Section, page
from genegate.reporting.progress import number
from genegate.reporting.statistics import ERROR_RATE, p_value
from genegate.reporting.tables import Table, as_text
from genegate.runs.tuning_folder import MARKS, Trial

_METHOD = (
    "A trial stops early if its training score is below the median of earlier trials at the same "
    "step, and its score is then that of its policy so far. The best few run again, and the winner "
    "runs beside the defaults on seeds that chose nothing. Only those last runs give the reported "
    "scores. A gain is clear if a two-sided rank test gives p ≤ 0.05. A failed run counts as the "
    "lowest score of any run."
)


def outcome_of(trial: Trial, among: Sequence[Trial]) -> float:
    """Its score or, if it failed, the lowest of any."""
    scores = (each.score for each in among if each.score is not None)
    return min(scores) if trial.score is None else trial.score


class Findings:
    """`runs` are those of all three stages, each with the values of the searched settings."""

    def __init__(
        self,
        subject: str,
        steps: int,
        parameters: Mapping[str, Parameter],
        runs: Sequence[tuple[Trial, dict[str, Any]]],
    ) -> None:
        self._subject, self._steps, self._parameters, self._runs = subject, steps, parameters, runs
        everything = [trial for trial, _ in runs]
        tests = [run for run in runs if run[0].stage == "test"]
        self._winners = [trial for trial, _ in tests if trial.number is not None]
        self._defaults = [trial for trial, _ in tests if trial.number is None]
        self.winner_settings, self._default_settings = tests[0][1], tests[1][1]
        ours, theirs = (
            [outcome_of(each, everything) for each in side]
            for side in (self._winners, self._defaults)
        )
        self._winner_score, self.default_score = fmean(ours), fmean(theirs)
        self._p_value = p_value([(ours, theirs)])
        self.prefers_winner = self._winner_score > self.default_score
        self.is_clear = self.prefers_winner and self._p_value <= ERROR_RATE
        self.score = max(self._winner_score, self.default_score)

    @staticmethod
    def headline(trial: Trial) -> str:
        name = "the defaults" if trial.number is None else f"trial {trial.number}"
        name += "" if trial.stage == "search" else ", on a new seed"
        return f"{name}: {_outcome(trial)}"

    @property
    def summary(self) -> str:
        scores = (
            f"On {len(self._winners)} new seeds the best settings found score "
            f"{number(self._winner_score)}, and the defaults {number(self.default_score)}"
        )
        if self.is_clear:
            text = f"The tuned settings are better. {scores} (p = {self._p_value:.2g})."
        elif self.prefers_winner:
            text = (
                f"The defaults may be as good. {scores}, a gain that could be luck "
                f"(p = {self._p_value:.2g}). The tuned settings are kept; more seeds would tell."
            )
        else:
            text = f"The defaults are as good, and are kept. {scores}."
        failures = [trial.failure for trial, _ in self._runs if trial.failure]
        if failures:
            cause = failures[0].partition("\n")[0]
            text += f" {len(failures):,} of {len(self._runs):,} runs failed; at the first, {cause}"
        return text

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "stage": trial.stage,
                "trial": trial.number,
                "seed": trial.seed,
                "state": _state(trial),
            }
            | {"score": trial.score, "steps": trial.steps, "seconds": trial.seconds}
            | {name: storable(value) for name, value in settings.items()}
            | {"failure": trial.failure and trial.failure.partition("\n")[0]}
            for trial, settings in self._runs
        ]

    def text(self) -> str:
        return as_text([(self.summary, [self._settings_table()])])

    def page(self) -> bytes:
        pairs = zip(self._winners, self._defaults, strict=True)
        seeds = [[str(ours.seed), _outcome(ours), _outcome(theirs)] for ours, theirs in pairs]
        result = [self._settings_table(), Table(["New seed", "Best found", "Defaults"], seeds)]
        trials = [run for run in self._runs if run[0].stage == "search"]
        charts = [_scores_chart("trial", [each.number for each, _ in trials], trials)]
        for name, parameter in self._parameters.items():
            if not isinstance(parameter, Choice):
                values = np.array([settings[name] for _, settings in trials], float)
                is_log = isinstance(parameter, Log)
                label, x = (f"log10 of {name}", np.log10(values)) if is_log else (name, values)
                charts.append(_scores_chart(label, x, trials))
        stopped = sum(each.stopped for each, _ in trials)
        sections = [
            Section("Result", self.summary, result, [self._curves_chart()]),
            Section("The search", f"{stopped} of {len(trials)} trials stopped early.", (), charts),
        ]
        sections[1].details += [
            Section("Each trial", "", [self._runs_table("search")], unfolded=True),
            Section("The best few, on new seeds", "", [self._runs_table("choice")], unfolded=True),
        ]
        total = sum(trial.steps for trial, _ in self._runs)
        budget = f"{self._steps:,} steps for each of {len(self._runs):,} runs; {total:,} were taken"
        return page(f"Tuning {self._subject}", sections, _METHOD, {"Budget": budget})

    def _settings_table(self) -> Table:
        rows = [
            [
                name,
                _shown(self.winner_settings[name]),
                _shown(self._default_settings[name]),
                _range(each),
            ]
            for name, each in self._parameters.items()
        ]
        return Table(["Setting", "Best found", "Default", "Searched"], rows)

    def _runs_table(self, stage: str) -> Table:
        rows = [
            [
                str(trial.number),
                _outcome(trial),
                f"{trial.steps:,}",
                *map(_shown, settings.values()),
            ]
            for trial, settings in self._runs
            if trial.stage == stage
        ]
        return Table(["Trial", "Score", "Steps", *self._parameters], rows)

    def _curves_chart(self) -> str:
        lines = []
        for colour, (name, side) in enumerate(
            {"best found": self._winners, "defaults": self._defaults}.items()
        ):
            marks = max(len(each.curve) for each in side)
            curves = np.array([each.curve for each in side if len(each.curve) == marks], float)
            x, band = np.arange(1, marks + 1) * self._steps / MARKS, (curves.min(0), curves.max(0))
            lines.append(Line(name, x, np.median(curves, axis=0), colour, band))
        return line_chart("Training score on the new seeds", "steps", lines)


def _scores_chart(label: str, x: Any, trials: Sequence[tuple[Trial, Any]]) -> str:
    scores = np.array([each.score for each, _ in trials], float)
    stopped, x = np.array([each.stopped for each, _ in trials]), np.array(x, float)
    lines = [
        Line("finished", x[~stopped], scores[~stopped], 0, dots=True),
        Line("stopped early", x[stopped], scores[stopped], 7, dots=True),
    ]
    return line_chart(f"Score, by {label}", label, lines, from_zero=False)


def _state(trial: Trial) -> str:
    return "failed" if trial.failure else "stopped" if trial.stopped else "finished"


def _outcome(trial: Trial) -> str:
    return "failed" if trial.failure else number(trial.score) + ", stopped early" * trial.stopped


def _shown(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(storable(value))


def _range(parameter: Parameter) -> str:
    if isinstance(parameter, Choice):
        return " or ".join(map(_shown, parameter.options))
    return f"{parameter.low:g} to {parameter.high:g}" + ", log" * isinstance(parameter, Log)
