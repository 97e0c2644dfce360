"""The strategies' formulas and invariants, through ask and tell."""

import math
import pickle

import numpy as np
import pytest

import genegate
from genegate.evolution import cmaes, weighting
from genegate.evolution.gaussian import Adam
from genegate.evolution.populations import Perturbed
from genegate.evolution.schedules import schedule_of

STRATEGIES = ["simple-es", "heuristic-es", "cma-es", "ars", "openai-es"]


def sphere(rows):
    return ((rows - 1) ** 2).sum(axis=-1)


def generations(strategy, count, f=sphere):
    for _ in range(count):
        strategy.tell(f(strategy.ask()))
    return strategy


@pytest.mark.parametrize(
    ("text", "f", "progress", "h"),
    [
        ("h1", math.log(3), 0, 3 / 4),
        ("h1", -1e6, 0, 0),
        ("h2", -1, 0, math.pi / 4),
        ("h3", 0, 0.3, 0.7),
        ("h4", 0, 1 / 60, 1 - 1 / 4),  # sin(pi / 6) is a half
        ("2*h1 + h3*0.5 + 1e+1*H4", 0, 0.2, 1 + 0.4 + 10),
        ("h3*h3", 0, 0.5, 1 / 4),
    ],
)
def test_the_heuristics(text, f, progress, h):
    assert schedule_of(text)(f, progress) == pytest.approx(h)


@pytest.mark.parametrize("schedule", ["h5", "-1*h1", "h1 - h2", "0*h3", "", "h1+", {"h1": -2}])
def test_a_bad_schedule_is_refused(schedule):
    with pytest.raises(genegate.InputError, match="schedule cannot be"):
        genegate.strategy("heuristic-es", [0], budget=10, schedule=schedule)


def test_sigma_follows_the_schedule_down_to_a_floor():
    strategy = genegate.strategy(
        "heuristic-es", [0], 2, budget=40, population=10, schedule={"h3": 3}
    )
    sigmas = [generations(strategy, 1).sigma for _ in range(5)]
    assert sigmas == pytest.approx([6, 4.5, 3, 1.5, 2e-8])


@pytest.mark.parametrize(("raw", "f"), [(False, -2 / math.sqrt(8 / 3)), (True, 11)])
def test_a_schedule_sees_the_loss_against_the_first_generation_unless_raw(raw, f):
    seen = []
    strategy = genegate.strategy(
        "heuristic-es",
        [0],
        budget=30,
        population=3,
        selection="best",
        raw_scores=raw,
        schedule=lambda *arguments: seen.append(arguments) or 1,
    )
    generations(strategy, 1, lambda rows: [13, 15, 11]).ask()
    assert seen == [(0, 0), pytest.approx((f, 0.1))]


def test_the_weighting_rules():
    spread = math.sqrt(8 / 3)  # of 1, 3, 5
    np.testing.assert_allclose(
        weighting.standardised(np.array([1.0, 3, 5])), np.array([2, 0, -2]) / spread / 3, atol=1e-12
    )
    # The second pair holds the lowest loss. Its losses differ by 4 and deviate by 2.
    assert weighting.top_directions(np.array([2.0, 9, 5, 1]), 0.5).tolist() == [0, 0, -2, 0]
    ranks = weighting.centred_ranks(np.array([7.0, 1, 7, 100, 3]))
    np.testing.assert_allclose(ranks * 5, [-1 / 8, 1 / 2, -1 / 8, -1 / 2, 1 / 4])
    assert weighting.failures_last(np.array([1, np.inf, 5])).tolist() == [1, 7, 5]


def test_adams_first_steps():
    adam = Adam(1)
    assert adam(np.array([3.0])) == pytest.approx(1)
    mean, square = (0.9 * 3 - 1) / 1.9, (0.999 * 9 + 1) / 1.999
    assert adam(np.array([-1.0])) == pytest.approx(mean / math.sqrt(square))


@pytest.mark.parametrize("algo", STRATEGIES)
def test_each_strategy_descends(algo):
    strategy = generations(genegate.strategy(algo, np.zeros(10), 0.1, budget=3000), 300)
    assert sphere(strategy.centre) < 0.2


@pytest.mark.parametrize("algo", STRATEGIES)
@pytest.mark.parametrize("loss", [3.0, np.nan])
def test_equal_losses_make_no_step(algo, loss):
    strategy = genegate.strategy(algo, [1, 2], budget=100, noisy=True)
    generations(strategy, 3, lambda rows: np.full(len(rows), loss))
    assert strategy.centre.tolist() == [1, 2]


@pytest.mark.parametrize(("noisy", "moves"), [(False, False), (True, True)])
def test_keep_best_rescores_its_centre_only_where_scores_are_noisy(noisy, moves):
    strategy = genegate.strategy("simple-es", [0], selection="best", population=3, noisy=noisy)
    generations(strategy, 1, lambda rows: [-100, 0, 0])
    rows = strategy.ask()
    assert (rows[0, 0] == 0) == noisy
    strategy.tell([5, 4, 3])
    assert strategy.centre == (rows[2] if moves else 0)


@pytest.mark.parametrize("dimensions", [1, 1500, 5000])
def test_any_part_of_a_population_is_rebuilt_from_the_centre_and_a_seed(dimensions):
    whole = Perturbed.draw(np.ones(dimensions), 0.1, 7, size=12, mirrored=True, centred=True)
    vectors = whole.vectors()
    assert (vectors[0] == 1).all()
    np.testing.assert_allclose(vectors[1::2] + vectors[2::2], 2)
    assert len(np.unique(vectors[:, 0])) == 13
    assert len(pickle.dumps(whole)) < whole.centre.nbytes + 1000
    for rows in (slice(0, 4), slice(4, 5), slice(6, 13)):
        sent = pickle.loads(pickle.dumps(whole.part(rows)))
        np.testing.assert_array_equal(sent.vectors(), vectors[rows])


def test_cma_es_restarts_with_larger_populations():
    strategy = genegate.strategy("cma-es", [0, 0], population=6)
    sizes = [len(generations(strategy, 1).ask()) for _ in range(400)]
    assert sorted(set(sizes))[:3] == [6, 12, 24]
    assert sizes == sorted(sizes)


def test_cma_es_goes_diagonal_where_a_full_covariance_would_not_fit():
    dimensions = 100 * cmaes.MOST_DIMENSIONS_FOR_FULL_COVARIANCE  # a matrix of 80 GB
    strategy = generations(genegate.strategy("cma-es", np.zeros(dimensions), 0.01), 3)
    assert sphere(strategy.centre) < dimensions


def test_misuse_of_ask_and_tell_is_named():
    with pytest.raises(genegate.InputError, match="needs a budget"):
        genegate.strategy("heuristic-es", [0])
    strategy = genegate.strategy("ars", [0], population=4, noisy=True)
    with pytest.raises(genegate.InputError, match="call ask"):
        strategy.tell([1, 2, 3, 4])
    strategy.ask()
    with pytest.raises(genegate.InputError, match="takes 4 losses"):
        strategy.tell([1, 2])
