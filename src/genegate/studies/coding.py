"""Naumov and Blagov's experiment: two LSTMs learn a (7,4) code, by evolution and by Adam."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import genegate
from genegate.errors import RunError
from genegate.reporting.charts import Line, line_chart
from genegate.reporting.page import Section
from genegate.reporting.progress import ComparisonStatus, progress_view
from genegate.reporting.tables import Table
from genegate.studies import channel
from genegate.studies.claims import Gain
from genegate.studies.evolved_code import evolve_code
from genegate.studies.study import Findings, Request
from genegate.workers.backends import backend_at
from genegate.workers.dispatcher import Dispatcher
from genegate.writing import write_atomically

# Tables I and II: by method and iterations, the mean squared error and the seconds.
PAPER = {
    "simple-es": {100: (0.2582, 101.5), 200: (0.2414, 204.1), 300: (0.2485, 293.7)},
    "heuristic-es": {100: (0.2477, 101.8), 200: (0.2303, 210.7), 300: (0.2273, 290.4)},
    "cma-es": {100: (0.2334, 373.6), 200: (0.2171, 739.7), 300: (0.2103, 1128.3)},
    "adam": {
        100: (0.2415, 174.7),
        200: (0.1383, 334.5),
        300: (0.1027, 515.1),
        600: (0.0094, 1036.8),
    },
}
PAPER_PROBES = {"random": (0.3086, 0.0207), "near-adam": (0.1622, 0.0153)}
_POPULATION, _SPREAD, _ADAM_RATE = 24, 0.3, 0.03
# The first two are each the best of 0.25, 0.5, 1 and 2, on seeds that the study does not use.
_SIGMAS = {"simple-es": 0.25, "heuristic-es": 1.0, "cma-es": 0.3}
_PROBE_BATCH = 250
Row = dict[str, Any]


class Trial(NamedTuple):
    method: str
    seed: int
    size: int  # iterations, or a probe's samples

    @property
    def file(self) -> str:
        return f"{self.method}-{self.size}-seed-{self.seed}.json"


def run(request: Request) -> Findings:
    settings, seed = request.settings, request.settings.seed
    repeats, samples = (
        settings.seeds or (2 if settings.quick else 31),
        10_000 if settings.quick else 500_000,
    )
    # A schedule spreads itself over its iterations; the others pass each count on their way.
    lengths = {
        m: list(cells) if m == "heuristic-es" else [max(cells)] for m, cells in PAPER.items()
    }
    if settings.quick:
        lengths["cma-es"] = [100]
    trials = [Trial("evolved", seed, 0), *(Trial(probe, seed, samples) for probe in PAPER_PROBES)]
    trials += [Trial(m, seed + i, n) for i in range(repeats) for m in PAPER for n in lengths[m]]
    rows = _results(request, trials)
    code = rows.pop(0)
    sections = [_code_section(code), _table_section(rows), _probe_section(rows[:2])]
    footnote = (
        "Errors are exact, over every message and every pattern of flips. Intervals are Welch's, "
        "at 95%. The paper's seconds are from other hardware, and from an error that is sampled."
    )
    fields = {name: code[name] for name in ("bit_error_rate", "codebook", "decoded")}
    columns = ("method", "seed", "size", "error", "seconds")
    runs = [{name: row[name] for name in columns} for row in rows]
    return Findings("Two LSTMs learn a (7,4) code", sections, footnote, runs, fields)


def _results(request: Request, trials: list[Trial]) -> list[Row]:
    """Each trial's rows are kept in a file of their own, and never computed twice."""
    folder = request.folder / "trials"
    folder.mkdir(exist_ok=True)
    waiting = [trial for trial in trials if not (folder / trial.file).exists()]
    with ExitStack() as stack:
        backend = stack.enter_context(backend_at(request.ray))
        workers = min(request.settings.workers or backend.cores(), len(waiting))
        request.announce(f"{len(trials)} trials", 20 + 3 * len(trials) / max(1, workers))
        if waiting:
            dispatcher = stack.enter_context(
                closing(Dispatcher(_Lab, workers, "the study", backend))
            )
            status, started = ComparisonStatus(len(waiting), None), time.perf_counter()
            show = (
                stack.enter_context(progress_view("coding", status)) if request.progress else None
            )
            for done, (trial, rows, _) in enumerate(dispatcher.run(iter(waiting)), 1):
                if isinstance(rows, RunError):
                    raise rows
                write_atomically(folder / trial.file, json.dumps(rows).encode())
                if show:
                    show(status.record(done, time.perf_counter() - started, trial.method))
    return [row for trial in trials for row in json.loads((folder / trial.file).read_bytes())]


class _Lab:
    def ready(self) -> None:
        pass

    def perform(self, trial: Trial) -> list[Row]:
        method, seed, size = trial
        if method in ("adam", "near-adam"):
            _adam_step()  # compiled once in a process, and outside the clock
        started = time.perf_counter()

        def row(**values: Any) -> Row:
            return trial._asdict() | {"seconds": round(time.perf_counter() - started, 4)} | values

        if method == "evolved":
            code = evolve_code(seed)
            bits = {
                name: getattr(code, name).astype(int).tolist() for name in ("codebook", "decoded")
            }
            return [row(bit_error_rate=code.bit_error_rate, weights=code.weights.tolist(), **bits)]
        if method in PAPER_PROBES:
            centre, errors = _probe(trial)
            return [row(error=errors.mean().item(), spread=errors.std().item(), centre=centre)]
        counts = [size] if method == "heuristic-es" else PAPER[method]
        return [
            row(size=count, error=round(float(channel.loss(np, np.asarray(weights))), 6))
            for count, weights in enumerate(_descent(trial), 1)
            if count in counts
        ]

    def close(self) -> None:
        pass


def _descent(trial: Trial) -> Iterator[Any]:
    """The weights after each iteration."""
    method, seed, iterations = trial
    weights = np.random.default_rng(seed).normal(0, _SPREAD, channel.SIZE).astype(np.float32)
    if method == "adam":
        step, state = _adam_step()
        for _ in range(iterations):
            weights, state = step(weights, state)
            yield weights
        return
    budget = iterations * _POPULATION
    search = genegate.strategy(
        method, weights, _SIGMAS[method], budget=budget, population=_POPULATION, seed=seed
    )
    for _ in range(iterations):
        search.tell(channel.loss(np, search.ask().astype(np.float32)))
        yield search.centre


@cache
def _adam_step() -> tuple[Callable[..., Any], Any]:
    import jax
    import optax

    from genegate.algorithms.compilation import Compiled

    adam, zeros = optax.adam(_ADAM_RATE), np.zeros(channel.SIZE, np.float32)

    def step(weights: Any, state: Any) -> tuple[Any, Any]:
        gradient = jax.grad(lambda w: channel.loss(jax.numpy, w, hard=False))(weights)
        change, state = adam.update(gradient, state)
        return weights + change, state

    return Compiled(step, jax.devices("cpu")[0]), adam.init(zeros)


def _probe(trial: Trial) -> tuple[float, np.ndarray]:
    """The error at the centre, and those of samples around it."""
    centre, spread = np.zeros(channel.SIZE, np.float32), 1.5
    if trial.method == "near-adam":
        *_, last = _descent(Trial("adam", trial.seed, 600))
        centre, spread = np.asarray(last), 1e-3
    rng, shape = np.random.default_rng(trial.seed), (_PROBE_BATCH, channel.SIZE)
    errors = [
        channel.loss(np, centre + spread * rng.standard_normal(shape, np.float32))
        for _ in range(trial.size // _PROBE_BATCH)
    ]
    return float(channel.loss(np, centre)), np.concatenate(errors, dtype=float)


def _errors(rows: list[Row], method: str, size: int, column: str = "error") -> list[float]:
    return [row[column] for row in rows if (row["method"], row["size"]) == (method, size)]


def _table_section(rows: list[Row]) -> Section:
    cells, lines = [], []
    for colour, (method, theirs) in enumerate(PAPER.items()):
        counts = [count for count in theirs if _errors(rows, method, count)]
        for count in counts:
            ours, (error, seconds) = _errors(rows, method, count), theirs[count]
            took = float(np.mean(_errors(rows, method, count, "seconds")))
            times = [f"{took:.3g}", f"{seconds:,.0f}", f"{seconds / took:,.0f}"]
            cells.append([method, str(count), f"{np.mean(ours):.4f}", f"{error:.4f}", *times])
        means = [np.mean(_errors(rows, method, count)) for count in counts]
        lines.append(Line(method, np.array(counts), np.array(means), colour))
        lines.append(
            Line("", np.array([*theirs]), np.array([*theirs.values()])[:, 0], colour, dots=True)
        )
    claims = []
    for better, worse in (
        ("heuristic-es", "simple-es"),
        ("cma-es", "heuristic-es"),
        ("adam", "cma-es"),
    ):
        count = max(n for n in (100, 300) if _errors(rows, better, n) and _errors(rows, worse, n))
        gain = Gain.of(_errors(rows, better, count), _errors(rows, worse, count))
        claims.append([f"{better} errs less than {worse}, at {count}", str(gain), gain.below()])
    header = ["Method", "Iterations", "Error", "Paper", "Seconds", "Paper", "Times sooner"]
    tables = [Table(header, cells), Table(["Claim", "Difference", "Verdict"], claims)]
    chart = line_chart("Mean squared error; dots are the paper's", "iterations", lines)
    repeats = len(_errors(rows, "adam", 100))
    return Section(
        "Tables I and II", f"Means of {repeats} runs. Answering 0.5 scores 0.25.", tables, [chart]
    )


def _probe_section(rows: list[Row]) -> Section:
    names = "Weights from N(0, 1.5²)", "Adam's solution, plus noise of 0.001"
    cells = [
        [
            name,
            f"{row['centre']:.4f}",
            f"{row['error']:.4f} ± {row['spread']:.2g}",
            "{} ± {}".format(*paper),
        ]
        for name, row, paper in zip(names, rows, PAPER_PROBES.values(), strict=True)
    ]
    table = Table(["Probe", "At the centre", "Error ± its spread", "Paper"], cells)
    return Section("The probes", f"{rows[0]['size']:,} samples each.", [table])


def hamming_codebook() -> np.ndarray:
    """The cyclic code of x³ + x + 1. Only a yardstick: no search sees it."""
    parity = np.array([[1, 0, 1], [1, 1, 1], [1, 1, 0], [0, 1, 1]])
    return np.hstack([channel.MESSAGES, channel.MESSAGES @ parity % 2])


def _code_section(code: Row) -> Section:
    rates = {
        "No code": channel.FLIP,
        "Hamming's": channel.least_error_rate(hamming_codebook()),
        "Evolved, with no gradient": code["bit_error_rate"],
    }
    table = Table(
        ["Code", "Bit error rate"], [[name, f"{rate:.6f}"] for name, rate in rates.items()]
    )
    return Section("Evolution alone", f"Evolved in {code['seconds']:.0f} seconds.", [table])
