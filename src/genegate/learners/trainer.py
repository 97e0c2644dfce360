"""What every training algorithm offers the job that runs it."""

from typing import Protocol

from genegate.policy.policy import Parameters

Value = float | str | None


class Trainer(Protocol):
    parameters: Parameters  # the policy to keep if the run ended now
    steps: int

    def advance(self) -> list[float]:
        """Propose a population, play it and learn from it. Return the finished episodes' scores."""

    def metrics(self) -> dict[str, Value]:
        """The algorithm's own columns of `metrics.csv`: always the same ones."""
