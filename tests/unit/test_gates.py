"""The genetic algorithm, and the phases that drive it."""

import numpy as np
import pytest

from genegate.algorithms.registry import TRAIN
from genegate.envs.vector import EpisodeEnd
from genegate.evolution.chromosomes import next_generation, random_population
from genegate.hybrid.fitness import FitnessTable
from genegate.hybrid.gates import GatedPhases, PhaseLengths
from genegate.settings.presets import PLAIN_GATES


def phases_with(genes=16, **given):
    given = {"elite_steps": 1, "ga_episodes": 1, **PLAIN_GATES} | given
    return GatedPhases(TRAIN.checked("g2ppo", given), genes, None)


def play_generation(phases, fitness_of, actors=8):
    """Play one-step episodes, each scored by its actor's gate."""
    generation = phases.generation
    while phases.generation == generation:
        gates = np.broadcast_to(phases.acting_gates, (actors, len(phases.elite)))
        scores = [fitness_of(gate) for gate in gates]
        ends = [EpisodeEnd(0, actor, score, 1, None) for actor, score in enumerate(scores)]
        phases.observe(np.array([scores], float), ends)


def test_a_lone_actor_plays_each_chromosome_in_its_own_heat():
    phases = phases_with(genes=64, actors=1)
    before, played = phases.population, []
    play_generation(phases, lambda gate: played.append(gate) or gate.sum(), actors=1)
    np.testing.assert_array_equal(played[1:], before)
    np.testing.assert_array_equal(phases.elite, before[before.sum(axis=1).argmax()])


@pytest.mark.parametrize("elite_steps", [1, 16])  # without the elite's own episodes, and with
def test_default_gates_with_one_episode_each_select_merit_and_not_luck(elite_steps):
    def changes(merit):
        settings = TRAIN.checked("g2ppo", {"elite_steps": elite_steps, "ga_episodes": 1})
        phases, rng = GatedPhases(settings, 64, None), np.random.default_rng(0)
        for _ in range(40):
            best = phases.population[-1]
            unique = (phases.population == best).all(axis=1).sum() == 1
            bonus = merit * unique

            def score(gate, best=best, bonus=bonus):
                return bonus * (gate == best).all() + rng.normal()

            play_generation(phases, score)
        return phases.elite_changes

    assert changes(merit=0) <= 3
    assert changes(merit=20) >= 10


@pytest.mark.parametrize("seed", range(10))
def test_the_best_chromosome_survives_unchanged(seed):
    rng = np.random.default_rng(seed)
    population, fitness = random_population(rng, 8, 64, 0.8), rng.normal(size=8)
    after = next_generation(rng, population, fitness, crossover=1, mutation=0.5)
    assert after.shape == population.shape
    np.testing.assert_array_equal(after[0], population[fitness.argmax()])


def test_the_elite_wins_ties():
    phases = phases_with()
    elite = phases.elite.copy()
    play_generation(phases, lambda gate: 1)
    np.testing.assert_array_equal(phases.elite, elite)
    assert phases.elite_changes == 0


def test_the_noise_of_fitness_is_the_standard_error_of_a_difference():
    table = FitnessTable(chromosomes=2, actors=2)
    scores = [[1, 3], [10, 16]]  # variances of 2 and 18, so 2 / 2 + 18 / 2 for the difference
    ends = [EpisodeEnd(t, actor, scores[actor][t], 1, None) for t in (0, 1) for actor in (0, 1)]
    table.record(np.zeros((2, 2)), ends)
    assert table.noise(wanted=2) == pytest.approx(np.sqrt(10))


def test_a_margin_keeps_luck_from_replacing_the_elite_but_not_merit():
    def changes(margin, merit):
        phases, rng = phases_with(genes=64, ga_episodes=4, margin=margin), np.random.default_rng(0)
        for _ in range(30):
            play_generation(phases, lambda gate: merit * gate.sum() + rng.normal())
        return phases.elite_changes, phases.elite.mean()

    assert changes(margin=0, merit=0)[0] > 15
    assert changes(margin=3, merit=0)[0] < 3
    assert changes(margin=3, merit=10)[1] > 0.88  # 0.8 of the genes start open


def test_parents_come_from_the_better_half_and_cross_at_the_stated_rate():
    rng = np.random.default_rng(0)
    population = np.repeat(np.eye(4, dtype=bool), 50, axis=1)  # each owns a block of genes
    fitness = np.array([0, 3, 1, 2])
    children = np.concatenate(
        [next_generation(rng, population, fitness, 0.8, 0)[1:] for _ in range(500)]
    )
    blocks = children.reshape(-1, 4, 50).any(axis=2)
    assert not blocks[:, [0, 2]].any()
    assert (blocks.sum(axis=1) == 2).mean() == pytest.approx(0.8, abs=0.03)


def test_genes_open_and_flip_at_the_stated_rates():
    rng = np.random.default_rng(0)
    assert random_population(rng, 64, 512, 0.8).mean() == pytest.approx(0.8, abs=0.01)
    children = next_generation(rng, np.ones((64, 512), bool), np.zeros(64), 0.8, 0.03)[1:]
    assert (~children).mean() == pytest.approx(0.03, abs=0.005)


@pytest.mark.parametrize("seed", range(5))
def test_the_ga_finds_a_planted_best_gate(seed):
    planted = np.random.default_rng(seed).random(24) < 0.5
    phases = phases_with(genes=24, seed=seed)
    for _ in range(120):
        play_generation(phases, lambda gate: (gate == planted).sum())
    np.testing.assert_array_equal(phases.elite, planted)
    assert 0 < phases.elite_changes <= 24


def test_the_random_ablation_draws_every_gate_afresh():
    phases = phases_with(genes=512, ablation="random")
    before = phases.population
    play_generation(phases, np.sum)
    assert (phases.population[:, None] != before).mean(axis=2).min() > 0.2


def test_fitness_counts_equally_many_episodes_all_begun_in_the_phase():
    table = FitnessTable(chromosomes=2, actors=2)
    begun_earlier = EpisodeEnd(1, 0, 1000, 3, None)
    table.record(np.zeros((4, 2)), [begun_earlier, EpisodeEnd(1, 1, 5, 2, None)])
    assert table.episodes == 0
    table.record(np.zeros((4, 2)), [EpisodeEnd(0, 0, 7, 3, None), EpisodeEnd(2, 1, 99, 5, None)])
    assert table.episodes == 1
    assert table.fitness(wanted=5).tolist() == [7, 5]


def test_an_actor_that_never_falls_beats_one_that_does():
    table = FitnessTable(chromosomes=2, actors=2)
    table.record(np.ones((10, 2)), [EpisodeEnd(4, 0, 5, 5, None)])
    assert table.fitness(wanted=1).tolist() == [5, 10]


def test_the_papers_phase_lengths_give_its_24_generations_on_reacher():
    settings = TRAIN.checked("g2ppo", {"steps": 2e6}, "g2n-mujoco")
    phases = GatedPhases(settings, 64, episode_limit=50)
    for start in range(0, 250_000, 512):
        last = [step for step in range(512) if (start + step) % 50 == 49]
        ends = [EpisodeEnd(step, actor, 0, 50, None) for step in last for actor in range(8)]
        phases.observe(np.zeros((512, 8)), ends)
    assert phases.generation == 24


def test_phase_lengths_follow_the_budget():
    short, long = (
        PhaseLengths.of(TRAIN.checked("g2ppo", {"steps": steps}), episode_limit=1000)
        for steps in (1e5, 1e7)
    )
    assert short.elite_steps * 50 < long.elite_steps
    assert (short.ga_episodes, long.ga_episodes) == (1, 5)
