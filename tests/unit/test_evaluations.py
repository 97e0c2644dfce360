"""How a search's calls are written."""

import numpy as np

from genegate.runs.evaluations import spelt


def test_numbers_are_spelt_as_python_spells_them():
    """Otherwise a table that an earlier release wrote would count as edited."""
    rng = np.random.default_rng(0)
    drawn = rng.normal(size=5000) * 10.0 ** rng.integers(-8, 20, 5000)
    edges = [0.0, -0.0, 1e-4, 1e15, 1e16, np.inf, np.nan]
    numbers = np.concatenate([drawn, drawn.round(2), edges]).tolist()
    assert spelt(numbers) == list(map(repr, numbers))
