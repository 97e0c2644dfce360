"""Each command: options in, a result out, both as JSON fields and as a sentence."""

from typing import Any, NamedTuple

import genegate
from genegate.cli.options import minimize_arguments, train_arguments
from genegate.report.progress import clock, number
from genegate.rollout.env_args import parse_env_args
from genegate.runs.files import POLICY_FILE


class Result(NamedTuple):
    fields: dict[str, Any]
    text: str


def train(**options: Any) -> Result:
    run = genegate.train(**train_arguments(options), progress=True)
    assert run.path is not None
    fields = {
        "run": str(run.path),
        "steps": run.steps,
        "seconds": run.seconds,
        "steps_per_second": run.steps_per_second,
        "score": run.score,
        "stopped_by": run.stopped_by,
        "kept_init": run.kept_init,
    }
    kept = "Training did not clearly beat the initial policy, so that is kept.\n" * run.kept_init
    early = {"target": ", and reached the target", "time_limit": ", and reached the time limit"}
    return Result(
        fields,
        f"Trained for {run.steps:,} steps in {clock(run.seconds)}{early.get(run.stopped_by, '')}.\n"
        f"{kept}{_score_sentence(run.evaluation)}\n"
        f"Saved {run.path / POLICY_FILE}",
    )


def evaluate(env_arg: list[str] | None = None, **options: Any) -> Result:
    result = genegate.evaluate(env_kwargs=parse_env_args(env_arg or []), **options)
    fields = {
        "mean": result.mean,
        "std": result.std,
        "returns": result.returns,
        "lengths": result.lengths,
    }
    return Result(fields, _score_sentence(result))


def minimize(**options: Any) -> Result:
    found = genegate.minimize(**minimize_arguments(options), progress=True)
    x = found.x if isinstance(found.x, dict) else found.x.tolist()
    where = "".join(f"\n  {n} = {v}" for n, v in x.items()) if isinstance(x, dict) else f" {x}"
    summary = f"The search {found.message}.\nLowest of {found.nfev:,} values: {found.fun}, at"
    return Result(vars(found) | {"x": x}, summary + where)


def _score_sentence(result: "genegate.Evaluation") -> str:
    if len(result.returns) == 1:
        return f"Score {number(result.mean)} on 1 fresh episode."
    return (
        f"Score {number(result.mean)} over {len(result.returns):,} fresh episodes "
        f"(lowest {number(min(result.returns))}, highest {number(max(result.returns))})."
    )
