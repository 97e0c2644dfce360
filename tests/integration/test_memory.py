"""Policies with a memory, trained by gradient."""

import runpy
from dataclasses import dataclass
from functools import cache

import gymnasium
import jax
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from tiny_envs import Recall, Spot

import genegate
from genegate.algorithms.ppo import PPO
from genegate.algorithms.registry import TRAIN
from genegate.algorithms.sequences import CRITIC_CARRY, sequences_in
from genegate.algorithms.whitening import whitened, whitening_matrix
from genegate.collect.collector import Collector
from genegate.envs.sources import env_source
from genegate.networks.exploration import Exploration
from genegate.networks.layers import GRU, Dense
from genegate.networks.network import Network


class Doors(gymnasium.Env):
    """Shows a door's number once. Some steps later, opening it pays 1. Guessing scores a half.

    One other door is locked at each step, and trying it is an error. Time runs out on half of the
    episodes, which changes nothing else. The dial does nothing.
    """

    observation_space = spaces.Dict({"hint": spaces.Discrete(4), "wind": spaces.Box(-9, 9, (1,))})
    action_space = spaces.Dict({"dial": spaces.Box(-1, 1, (1,)), "door": spaces.Discrete(3)})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.door, self.wait = int(self.np_random.integers(3)), int(self.np_random.integers(3, 7))
        self.cut = self.np_random.random() < 0.5
        return self._show(self.door)

    def step(self, action):
        assert action["door"] != self.locked
        self.wait -= 1
        over, (seen, info) = self.wait == 0, self._show(3)
        reward = float(over and action["door"] == self.door)
        return seen, reward, over and not self.cut, over and self.cut, info

    def _show(self, hint):
        self.locked = (self.door + self.np_random.integers(1, 3)) % 3
        seen = {"hint": hint, "wind": self.np_random.uniform(2, 9, 1).astype(np.float32)}
        return seen, {"action_mask": np.arange(3) != self.locked}


def many_doors():
    """It spends a step on each reset."""
    return gymnasium.vector.SyncVectorEnv([Doors] * 3)


@dataclass(frozen=True)
class Recording(Exploration):
    outputs: list

    def forward(self, spec, parameters, carry):
        forward = super().forward(spec, parameters, carry)

        def act(observations, noise):
            self.outputs.append(forward(observations))
            noise += self.outputs[-1]

        forward.act = act
        return forward


class Played:
    """Three rollouts of a policy with strong preferences, and what an update makes of each."""

    def __init__(self, env, policy, first_width):
        sizes = {
            "hidden": (first_width, 6),
            "actors": 3,
            "horizon": 11,
            "sequence_length": 4,
            "minibatch": 8,
        }
        settings = TRAIN.checked("ppo", {"policy": policy, "input_gain": 1, "epochs": 1, **sizes})
        source, rng = env_source(env), np.random.default_rng(0)
        self.spec, start = PPO.first_policy(facts := source.probe(), settings)
        self.parameters = start = start._replace(
            weights=rng.normal(0, 0.7, len(start.weights)).astype("f"), gate=np.arange(6) != 2
        ).having_seen(rng.uniform(2, 9, (9, 5)))
        self.learner = learner = PPO(self.spec, settings, start)
        self.weights = {name: learner.arrays[name].weights for name in ("actor", "critic")}
        self.gate, review = start.gate.astype("f"), jax.jit(learner.pair.review)
        self.rollouts, self.batches, self.reviews, self.acted = [], [], [], []
        memory = learner.pair.memory()
        with Collector(source, self.spec, facts, workers=1) as collector:
            collector.start_actors(3, seed=0)
            for _ in range(3):
                self.acted.append([])
                self.rollouts.append(collector.collect(start, 11, Recording(self.acted[-1])))
                self.batches.append(learner.batch(self.rollouts[-1], start, self.gate, 0))
                seen = self.batches[-1].transitions
                self.reviews.append(review(self.weights, memory, seen, self.gate))
                memory = self.reviews[-1].memory
        assert self.rollouts[-1].carry.any()


@pytest.fixture(
    scope="module", params=[(Doors, "gru", 4), (many_doors, "lstm", 7)], ids=["gru", "lstm"]
)
def played(request):
    return Played(*request.param)


def test_the_update_recomputes_the_log_probabilities_that_the_actors_saw(played):
    learner, rollout, review = played.learner, played.rollouts[-1], played.reviews[-1]
    taken = [x.reshape(33, -1) for x in (rollout.logit_masks[:-1], rollout.raw_actions)]
    acted = np.reshape(played.acted[-1], (33, -1)) + taken[0]
    expected = played.spec.actions.log_prob(np, acted, played.parameters.log_std, taken[1])

    @jax.jit
    def log_probs(outputs, samples):
        own = (jax.numpy.asarray(x)[samples] for x in taken)
        return learner.log_prob_and_entropy(played.weights["actor"], outputs, *own)[0]

    @jax.jit
    def in_a_minibatch(minibatch):
        inputs = learner.pair.select(review.inputs, minibatch)
        return learner.pair.apply(played.weights, inputs, played.gate)

    seen, _, _, minibatches = played.batches[-1]
    real = seen.samples(np.arange(33).reshape(11, 3))
    np.testing.assert_allclose(log_probs(review.outputs, real), expected[real], atol=1e-4)
    for index, samples in enumerate(minibatches.samples):
        outputs, values = in_a_minibatch(jax.tree.map(lambda x, at=index: x[at], minibatches))
        np.testing.assert_allclose(log_probs(outputs, samples), expected[samples], atol=1e-4)
        np.testing.assert_allclose(values, np.ravel(review.values)[samples], atol=1e-5)
    if rollout.idle is not None:
        assert not rollout.idle.ravel()[minibatches.samples].any()


def test_the_critic_reads_each_episode_from_its_start_to_its_time_limit(played):
    critic, normalise = (
        played.learner.pair.critic,
        played.spec.normaliser(played.parameters.moments),
    )
    tensors, time_limits = critic.unflatten(played.weights["critic"]), 0

    def value_after(episode):
        carry = critic.initial_carry(1)
        for observation in episode:
            value, carry = critic.apply(np, tensors, normalise(observation[None]), carry)
        return pytest.approx(value.item(), abs=1e-5)

    episodes = [[], [], []]
    for rollout, review in zip(played.rollouts, jax.device_get(played.reviews), strict=True):
        ends = {(end.step, end.actor): end for end in rollout.ends}
        for at in np.ndindex(11, 3):
            if rollout.idle is not None and rollout.idle[at]:
                continue
            (episode := episodes[at[1]]).append(rollout.observations[at])
            assert review.values[at] == value_after(episode)
            if at not in ends:
                following = rollout.observations[at[0] + 1, at[1]]
                assert review.next_values[at] == value_after([*episode, following])
                continue
            if (last := ends[at].final_observation) is not None:
                assert review.next_values[at] == value_after([*episode, last])
                time_limits += 1
            episode.clear()
    assert time_limits > 3


def test_nothing_leaks_across_an_episodes_end(played):
    """The gradient of a later episode's outputs and values reaches nothing that came before."""
    rollout, inputs = played.rollouts[-1], played.reviews[-1].inputs._replace(places=None)
    end = rollout.ends[0]

    def at_step(step, steps, carries):
        given = inputs._replace(inputs=steps, carries=carries)
        results = played.learner.pair.apply(played.weights, given, played.gate)
        return sum(each[3 * step + end.actor].sum() for each in results)

    reach = jax.jit(jax.grad(at_step, (1, 2)))
    for step in range(end.step, 11):
        steps, carries = jax.device_get(reach(step, inputs.inputs, inputs.carries))
        assert steps[step, end.actor].any()
        assert steps[: end.step + 1].any() == (step == end.step)
        assert step == end.step or not any(carry.any() for carry in carries.values())


def test_the_critic_forgets_episodes_that_went_on_without_it(played):
    learner = played.learner
    learner.arrays |= played.reviews[-1].memory
    learner.skip_rollout()
    assert not learner.arrays[CRITIC_CARRY].any()


LEARNERS = [("g2ppo", "gru"), ("g2ac", "lstm")]


def settings_of(algo, policy):
    sizes = {"hidden": 16, "actors": 4, "horizon": 32, "steps": 30_000, "eval_episodes": 40}
    return {"algo": algo, "policy": policy, "learning_rate": 0.01, **sizes}


@cache
def run_of(algo, policy):
    return genegate.train(Doors, workers=1, **settings_of(algo, policy))


@pytest.fixture(params=LEARNERS, ids="-".join)
def trained(request):
    return run_of(*request.param)


def test_a_masked_task_that_needs_memory_is_learnt_with_no_illegal_action(trained):
    assert trained.score == 1


def test_exports_follow_act_over_whole_episodes(trained):
    policy, env = trained.policy, Doors()
    genegate.export(policy, numpy="doors.py", onnx="doors.onnx")
    module, session = runpy.run_path("doors.py"), onnxruntime.InferenceSession("doors.onnx")
    for seed in range(20):
        (seen, info), over = env.reset(seed=seed), False
        policy.reset(), module["reset"]()
        state = policy.spec.network.initial_carry(1)
        while not over:
            mask = info["action_mask"]
            action, exported = policy.act(seen, mask), module["act"](seen, mask)
            inputs = {f"observation.{key}": np.array([value]) for key, value in seen.items()}
            dial, door, state = session.run(None, inputs | {"state": state, "mask": mask[None]})
            assert action["door"] == exported["door"] == door[0]
            np.testing.assert_allclose([exported["dial"], dial[0]], [action["dial"]] * 2, atol=1e-5)
            seen, reward, *endings, info = env.step(action)
            over = any(endings)
        assert reward == 1


def test_a_run_resumes_exactly_on_other_workers():
    alone, settings = run_of(*LEARNERS[0]), settings_of(*LEARNERS[0])
    stop = [lambda event: event.steps > 6000]
    assert genegate.train(Doors, out="run", workers=1, callbacks=stop, **settings).steps < 30_000
    resumed = genegate.resume("run", Doors, workers=2)
    np.testing.assert_array_equal(
        resumed.policy.parameters.weights, alone.policy.parameters.weights
    )


def test_evolution_goes_on_from_gradients(trained):
    run = genegate.train(Doors, "ars", init=trained.policy, steps=200, workers=1)
    assert (run.policy.spec.network, run.score) == (trained.policy.spec.network, 1)


def test_gradients_go_on_from_evolution_with_the_defaults_for_a_memory():
    evolved = genegate.train(Recall, "ars", policy="gru", steps=1, workers=1).policy
    run = genegate.train(
        Recall, "a2c", init=evolved, steps=8000, learning_rate=0.01, workers=1, out="run"
    )
    assert run.score == 1
    assert "whiten_inputs = true" in (run.path / "config.toml").read_text()


def test_evolution_alone_trains_a_gru():
    settings = {"policy": "gru", "hidden": 4, "episodes": 8, "steps": 10_000, "eval_episodes": 40}
    assert genegate.train(Recall, "ars", workers=1, **settings).score == 1


def test_a_picture_is_remembered():
    class Glimpse(Spot):
        """Only the first image is shown."""

        def _show(self):
            return 0 * self.observation_space.low if self.time else super()._show()

    sizes = {"hidden": (16, 16), "actors": 4, "learning_rate": 3e-3, "steps": 3000}
    assert genegate.train(Glimpse, "a2c", policy="gru", workers=1, **sizes).score == 5


@pytest.mark.parametrize(
    ("env", "algo", "settings", "message"),
    [
        (Recall, "dqn", {"policy": "gru"}, "policy is a setting of g2ppo, ppo, g2ac, a2c"),
        (Recall, "ppo", {"policy": "gru", "horizon": 1}, "horizon cannot be 1"),
    ],
)
def test_what_cannot_work_is_refused(env, algo, settings, message):
    with pytest.raises(genegate.InputError, match=message):
        genegate.train(env, algo, **settings)


@pytest.mark.parametrize(("steps", "longest"), [(32, 16), (11, 4), (17, 16), (5, 16), (7, 1)])
def test_sequences_are_one_actors_consecutive_steps_and_cover_the_batch(steps, longest):
    sequences = sequences_in(steps, 3, longest)
    assert set(sequences.ravel()) == set(range(3 * steps))
    assert (np.diff(sequences) == 3).all()
    assert sequences.shape[1] <= longest
    assert sequences.size - 3 * steps < len(sequences)  # a step of overlap for each, at most


def test_the_memory_comes_first_unless_the_inputs_are_wide():
    narrow, wide = (Network.of(inputs, (8, 6), 2, kind="gru") for inputs in (8, 9))
    assert [layer.kind for layer in narrow.layers] == ["gru", "dense", "dense"]
    assert [layer.kind for layer in wide.layers] == ["dense", "gru", "dense"]


def test_a_gru_step_is_the_worked_example():
    # With x = 1 and h = 0.5: r = sigmoid(0) = 1/2, z = sigmoid(ln 3) = 3/4,
    # n = tanh(1 + r * 2h) = tanh(1.5), and h' = (1 - z) n + z h.
    weight, bias = np.array([[-1, 0, 1], [2, 0, 2]]), np.array([[0, np.log(3), 0]])
    tensors = {"weight": weight, "bias": bias}
    output, _ = GRU(1, 1).step(np, tensors, np.ones((1, 1)), np.full((1, 1), 0.5))
    assert output.item() == pytest.approx(np.tanh(1.5) / 4 + 0.375)


def test_whitening_evens_out_what_inputs_share_and_touches_only_the_first_weights():
    # The variance is 9.9 along (1, 1) and 0.9 along (1, -1); with 0.1 added, 10 and 1.
    inputs = np.array([[1, 1], [1, -1]]) * np.sqrt([[9.9], [0.9]])
    network = Network((Dense(2, 2), Dense(2, 1)))
    vector = np.array([1, 1, 1, -1, 5, 6, 7, 8, 9], "f")  # a column along each
    result = jax.jit(lambda: whitened(vector, network, whitening_matrix(network, inputs)))()
    np.testing.assert_allclose(result, [0.1**0.5, 1, 0.1**0.5, -1, *vector[4:]], atol=1e-5)
