"""What every training algorithm offers the job that runs it."""

from abc import ABC, abstractmethod

from genegate.networks.spec import Parameters
from genegate.state import Stateful

Value = float | str | None


class Trainer(Stateful, ABC):
    parameters: Parameters  # the policy to keep if the run ended now; a checkpoint holds it apart
    steps: int

    @abstractmethod
    def advance(self) -> list[float]:
        """Propose a population, play it and learn from it. Return the finished episodes' scores."""

    @abstractmethod
    def metrics(self) -> dict[str, Value]:
        """The algorithm's own columns of `metrics.csv`: always the same ones."""
