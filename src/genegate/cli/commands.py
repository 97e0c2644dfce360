"""Each command: options in, a result out, both as JSON fields and as a sentence."""

from typing import Any, NamedTuple

import genegate
from genegate.report.progress import clock, number
from genegate.rollout.env_args import parse_env_args
from genegate.runs.folder import POLICY_FILE, unused_folder
from genegate.settings.algorithms import DEFAULT_ALGORITHM


class Result(NamedTuple):
    fields: dict[str, Any]
    text: str


def train(env: str, env_arg: list[str] | None = None, **options: Any) -> Result:
    out = options.pop("out", None) or unused_folder(env, options.get("algo", DEFAULT_ALGORITHM))
    kwargs = parse_env_args(env_arg or [])
    run = genegate.train(env, out=out, env_kwargs=kwargs, progress=True, **options)
    assert run.path is not None
    fields = {
        "run": str(run.path),
        "steps": run.steps,
        "seconds": run.seconds,
        "steps_per_second": run.steps_per_second,
        "score": run.score,
        "stopped_by": run.stopped_by,
    }
    early = {"target": ", and reached the target", "time_limit": ", and reached the time limit"}
    return Result(
        fields,
        f"Trained for {run.steps:,} steps in {clock(run.seconds)}{early.get(run.stopped_by, '')}.\n"
        f"{_score_sentence(run.evaluation)}\n"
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


def _score_sentence(result: "genegate.Evaluation") -> str:
    if len(result.returns) == 1:
        return f"Score {number(result.mean)} on 1 fresh episode."
    return (
        f"Score {number(result.mean)} over {len(result.returns):,} fresh episodes "
        f"(lowest {number(min(result.returns))}, highest {number(max(result.returns))})."
    )
