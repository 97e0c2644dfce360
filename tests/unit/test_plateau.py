"""Reading from its episodes whether a learner has stalled."""

import pytest

from genegate.hybrid.plateau import Plateau, Stall


def plateau_of(*means):
    plateau = Plateau(10, Stall())
    for mean in means:
        assert plateau.record(10, [mean])
    return plateau


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (3, -1000)])
@pytest.mark.parametrize(
    ("means", "stalled"),
    [
        ([0, 1, 2, 3, 4], False),
        ([0, 8, 9, 10, 10], True),
        ([5, 5, 5, 5], True),
        ([5, 4, 3, 2], True),
        ([5, 5, 5], False),  # too soon to say
    ],
)
def test_a_learner_has_stalled_if_its_later_half_brought_little(means, stalled, scale, offset):
    assert plateau_of(*(scale * mean + offset for mean in means)).stalled() == stalled


def test_steady_gains_are_a_stall_when_evolution_is_far_ahead():
    assert plateau_of(0, 1, 2, 3, 4).stalled(best=100)


def test_a_window_waits_for_an_episode():
    plateau = Plateau(10, Stall())
    assert not plateau.record(30, [])
    assert plateau.record(10, [1, 3])
    assert (plateau.means, plateau.episode_length) == ([2], 20)
