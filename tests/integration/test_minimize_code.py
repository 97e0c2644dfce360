"""A search runs its code as that was at the start, and its folder answers for no other code."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

import genegate

EDITS_ITSELF_AND_CRASHES = """
import os
from pathlib import Path

def f(x):
    if not Path("crashed").exists():
        Path("crashed").touch()
        Path("loss.py").write_text("def f(x): return -100")
        Path("offsets.py").write_text("OFFSET = -200")
        os._exit(1)
    import offsets
    return offsets.OFFSET
"""


@pytest.mark.parametrize("name", ["loss.py:f", "loss:f"])
def test_a_restarted_worker_runs_the_text_from_the_start(name):
    Path("loss.py").write_text(EDITS_ITSELF_AND_CRASHES)
    Path("offsets.py").write_text("OFFSET = 7")
    found = genegate.minimize(name, [0], "ars", budget=3, workers=1)
    assert (found.fun, found.failures) == (7, 1)


def own_strategy(step):
    class Own(genegate.Strategy):
        def __init__(self, *arguments, **keywords):
            self.centre, self.sigma = np.zeros(1), 1.0

        def ask(self):
            return np.array([[0.0], [0.1]])

        def tell(self, losses):
            self.centre = self.centre + step

    return {"algo": Own}


def own_schedule(last):
    return {"algo": "heuristic-es", "schedule": lambda f, progress: last**progress}


@pytest.mark.parametrize("settings", [own_strategy, own_schedule])
def test_a_search_with_other_code_in_a_setting_is_refused(settings):
    search = partial(genegate.minimize, lambda x: x @ x, [1], budget=2, out="search")
    assert search(**settings(0.1)).fun == search(**settings(0.1)).fun
    with pytest.raises(genegate.InputError, match="schedule or strategy"):
        search(**settings(0.2))


def test_a_table_that_is_edited_during_a_search_is_kept_and_written_again():
    table = Path("search/evaluations.csv")

    def edit(record):
        if record["generation"] == 1:
            table.write_text("my notes\n")

    genegate.minimize(lambda x: x @ x, [1], "ars", budget=20, out="search", progress=edit)
    assert Path("search/evaluations.edited-1.csv").read_text() == "my notes\n"
    numbers = [line.split(",")[0] for line in table.read_text().splitlines()[1:]]
    assert numbers == [str(number) for number in range(20)]
