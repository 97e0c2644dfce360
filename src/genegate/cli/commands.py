"""Each command: options in, a result out, both as JSON fields and as a sentence."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import genegate
from genegate.algorithms.registry import DEFAULT_ALGORITHM
from genegate.cli.options import (
    compare_arguments,
    minimize_arguments,
    train_arguments,
    tune_arguments,
    with_env_kwargs,
)
from genegate.envs.arguments import parse_env_args
from genegate.own_metrics import means_of
from genegate.reporting.progress import clock, number, printable
from genegate.runs.claims import reserved_folder
from genegate.runs.escaping import shell_word, slug
from genegate.runs.files import CONFIG_FILE, POLICY_FILE


class Result(NamedTuple):
    fields: dict[str, Any]
    text: str
    failed: bool = False


def train(**options: Any) -> Result:
    arguments = train_arguments(options)
    with ExitStack() as stack:
        if "out" not in arguments:
            reserved = reserved_folder(arguments["env"], arguments.get("algo", DEFAULT_ALGORITHM))
            arguments["out"] = stack.enter_context(reserved)
        stack.enter_context(_resumable(arguments["out"]))
        return _run_result(genegate.train(**arguments, progress=True))


def resume(run: str, **options: Any) -> Result:
    with _resumable(run):
        return _run_result(genegate.resume(run, **with_env_kwargs(options), progress=True))


def export(policy: str, **files: Any) -> Result:
    genegate.export(policy, **files)
    return Result(files, f"Wrote {' and '.join(files.values())}")


@contextmanager
def _resumable(folder: str | Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        if Path(folder, CONFIG_FILE).exists():
            interrupt.add_note(f"to continue: genegate resume {shell_word(str(folder))}")
        raise


def _run_result(run: "genegate.Run") -> Result:
    assert run.path is not None
    fields = {
        "run": str(run.path),
        "steps": run.steps,
        "seconds": run.seconds,
        "steps_per_second": run.steps_per_second,
        "score": run.score,
        "stopped_by": run.stopped_by,
        "kept_init": run.kept_init,
        "validation_score": run.validation_score,
        "sampled": run.policy.spec.sampled,
        "info": run.evaluation.info,
    }
    kept = "Training did not clearly beat the initial policy, so that is kept.\n" * run.kept_init
    early = {"target": ", and reached the target", "time_limit": ", and reached the time limit"}
    early["patience"] = ", until validation no longer improved"
    if (validated := run.validation_score) is not None:
        kept += f"Kept the policy that validated best, at {number(validated)}.\n"
    if run.policy.spec.sampled:
        why = "" if run.policy.spec.atari_repeat else ", which did far better than the likeliest"
        kept += f"The policy samples its actions{why}.\n"
    where = "" if validated is None else " of the training environment"
    return Result(
        fields,
        f"Trained for {run.steps:,} steps in {clock(run.seconds)}{early.get(run.stopped_by, '')}.\n"
        f"{kept}{_score_sentence(run.evaluation, where)}\n"
        f"Saved {run.path / POLICY_FILE}",
    )


def evaluate(env_arg: list[str] | None = None, **options: Any) -> Result:
    result = genegate.evaluate(env_kwargs=parse_env_args(env_arg or []), **options)
    fields = {
        "mean": result.mean,
        "std": result.std,
        "returns": result.returns,
        "lengths": result.lengths,
        "info": result.info,
    }
    filmed = f"\nFilmed the first in {options['video']}" if "video" in options else ""
    return Result(fields, _score_sentence(result) + filmed)


def minimize(**options: Any) -> Result:
    found = genegate.minimize(**minimize_arguments(options), progress=True)
    x = found.x if isinstance(found.x, dict) else found.x.tolist()
    where = "".join(f"\n  {n} = {v}" for n, v in x.items()) if isinstance(x, dict) else f" {x}"
    if not found.feasible:
        value = f"Nearest to feasible: {found.fun}, with constraints of {list(found.constraints)}"
    elif found.interval:
        low, high = found.interval
        value = f"Mean of new calls: {found.fun:.6g} (95% interval {low:.6g} to {high:.6g})"
    else:
        value = f"Lowest of {found.nfev:,} values: {found.fun}"
    text = f"The search {found.message}.\n{value}, at{where}"
    return Result(vars(found) | {"x": x}, text, failed=not found.feasible)


def compare(**options: Any) -> Result:
    with _repeatable():
        result = genegate.compare(**compare_arguments(options), progress=True)
    assert result.path is not None
    page = result.path / "report.html"
    fields = {"out": str(result.path), "report": str(page), **result.as_dict()}
    return Result(fields, f"{result}\n\nWrote {page}", failed=bool(result.failures))


def tune(**options: Any) -> Result:
    with _repeatable():
        tuned = genegate.tune(**tune_arguments(options), progress=True)
    assert tuned.path is not None
    page, config = tuned.path / "report.html", tuned.path / CONFIG_FILE
    fields = {"out": str(tuned.path), "report": str(page), "config": str(config), **tuned.as_dict()}
    command = f"genegate train --config {shell_word(str(config))}"
    return Result(fields, f"{tuned}\n\nWrote {page}\nTo train with them: {command}")


def reproduce(study: str, **options: Any) -> Result:
    name = slug(study) + "-quick" * options.get("quick", False)
    with _repeatable():
        result = genegate.reproduce(study, **{"out": Path("runs", name), **options}, progress=True)
    page = result.path / "report.html"
    fields = {"study": study, "out": str(result.path), "report": str(page), **result.as_dict()}
    return Result(fields, f"{result}\n\nWrote {page}")


@contextmanager
def _repeatable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("the same command continues")
        raise


def report(folders: list[str], **options: Any) -> Result:
    page = genegate.report(*folders, **options)
    return Result({"report": str(page)}, f"Wrote {page}")


def _score_sentence(result: "genegate.Evaluation", where: str = "") -> str:
    means = means_of(result.info).items()
    own = "".join(f"\n  {printable(name)} {number(mean)}" for name, mean in means)
    if len(result.returns) == 1:
        return f"Score {number(result.mean)} on 1 fresh episode{where}.{own}"
    return (
        f"Score {number(result.mean)} over {len(result.returns):,} fresh episodes{where} "
        f"(lowest {number(min(result.returns))}, highest {number(max(result.returns))}).{own}"
    )
