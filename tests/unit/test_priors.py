"""The parts of gates that explore."""

import numpy as np
import pytest

from genegate.collect.rollout import Rollout
from genegate.envs.vector import EpisodeEnd
from genegate.hybrid.explorers import fittest
from genegate.hybrid.finds import Finds
from genegate.networks.network import Network
from genegate.networks.priors import Priors, under_each

RNG = np.random.default_rng(0)
STEPS = 600
ACTIONS = RNG.uniform(-1, 1, (STEPS, 1, 2))
EFFORT = np.square(ACTIONS).sum(axis=(1, 2))
ONCE = np.arange(STEPS) == 7


def test_one_pass_gives_what_each_gate_gives_alone():
    network = Network.of(3, (6,), 2)
    tensors = network.unflatten(RNG.normal(size=network.size))
    inputs, gates = RNG.normal(size=(5, 3)), RNG.integers(2, size=(4, 6))
    alone = [network.apply(np, tensors, inputs, gate=gate)[0] for gate in gates]
    together = under_each(np, network, tensors, inputs, gates).reshape(5, 4, 2)
    np.testing.assert_allclose(together, np.stack(alone, axis=1))


def test_the_elite_has_no_prior_and_an_explorers_genes_are_its_signs():
    gates = np.array([[True, True], [True, False]])
    priors = Priors(Network(()), np.zeros(0), gates[0], scale=3, blind=False)
    assert priors.signs(gates).tolist() == [[0, 0], [3, -3]]


def finds_in(rewards, endings=(), box_actions=False):
    ends = [EpisodeEnd(step, 0, 0.0, 1, None, None, {}) for step in endings]
    rewards, no_lives = np.reshape(rewards, (STEPS, 1)).astype(float), np.zeros((STEPS, 1), bool)
    finds = Finds(box_actions)
    finds.add(Rollout(None, None, ACTIONS, rewards, no_lives, None, ends))
    return finds.count


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize(
    ("rewards", "endings", "count"),
    [
        (np.zeros(STEPS), [3], 0),  # a hole in the ice
        (ONCE, [7], 1),
        (-np.ones(STEPS), [], 0),
        (-np.ones(STEPS), [3, 9], 2),  # getting home ends the costs
        (ONCE - 1, [], 1),
        (-(np.arange(STEPS) % 2), [5], 0),  # half the moves have a price
        (np.ones(STEPS), [], STEPS),
        (1 - 1e4 * ONCE, [], STEPS - 1),  # one crash hides no other reward
        (0 - ONCE, [7], 1),  # a fall, to be avoided
        (-np.arange(STEPS), [], STEPS // 10),
    ],
)
def test_what_counts_as_a_find(rewards, endings, count, unit):
    assert finds_in(unit * rewards, endings) == count


def test_sparing_effort_is_no_find_but_a_cost_of_the_state_is():
    assert finds_in(-EFFORT, box_actions=True) == 0
    assert finds_in(-EFFORT - 0.2 * RNG.random(STEPS), box_actions=True) >= 32


@pytest.mark.parametrize("price", [0, 0.1])
def test_rare_rewards_do_not_pass_for_the_price_of_an_action(price):
    penalties = np.arange(STEPS) % 50 == 1
    assert finds_in(-price * EFFORT - penalties, box_actions=True) == 0
    assert finds_in(-price * EFFORT + ONCE, box_actions=True) == 1


@pytest.mark.parametrize(
    ("scores", "best"),
    [
        ([[0, 0, 0], [1, 1, 0.9], [1, 1, 1, 0]], 2),
        ([[1, 1, 1], [1, 1, 1]], 0),
        ([[1, 0, 1], [0, 3, 0]], 0),  # ahead by luck
        ([[0, 0], [9]], 0),
    ],
)
def test_the_elite_yields_only_to_a_clear_gain(scores, best):
    assert fittest(scores) == best
