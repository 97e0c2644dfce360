"""What an environment gives is read as it was meant, or refused by name."""

import runpy

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import FlattenObservation, TimeLimit, TransformReward
from tiny_envs import Counter, Spot

import genegate

STAMP = 1.7e9


class Shown(gymnasium.Env):
    """Shows a bit as `show` draws it, and pays 1 for naming it, ten times."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, show):
        self.observation_space, self.show = space, show

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        reward = float(action == self.bit)
        self.time += 1
        return self.observe(), reward, self.time == 10, False, {}

    def observe(self):
        self.bit = int(self.np_random.integers(2))
        return self.show(self.bit)


def trained(env, algo, steps=4000, **settings):
    sizes = {} if algo == "ars" else {"hidden": 16, "horizon": 32}
    return genegate.train(env, algo, steps=steps, workers=1, **sizes | settings)


def one_cell(shape, dtype, usual, marked):
    def show(bit):
        grid = np.full(shape, usual, dtype)
        grid[1, bit, 0] = marked
        return grid

    return show


@pytest.mark.parametrize("algo", ["ppo", "ars"])
def test_a_grid_of_codes_declared_as_bytes_is_learnt_as_it_is_flattened(algo):
    def grid():
        return Shown(spaces.Box(0, 255, (7, 7, 3), np.uint8), one_cell((7, 7, 3), np.uint8, 1, 10))

    run, flat = trained(grid, algo), trained(lambda: FlattenObservation(grid()), algo)
    assert run.score == 10
    np.testing.assert_array_equal(run.policy.parameters.weights, flat.policy.parameters.weights)


def test_loose_bounds_change_nothing():
    def within(bound):
        show = one_cell((4, 4, 2), np.float32, 1, 1.1)
        return trained(lambda: Shown(spaces.Box(-bound, bound, (4, 4, 2)), show), "ppo")

    loose, unbounded = within(1e4), within(np.inf)
    assert loose.score == 10
    np.testing.assert_array_equal(*(run.policy.parameters.weights for run in (loose, unbounded)))


def test_a_large_grid_of_codes_is_standardised_before_its_convolutions():
    def grid():
        env = Spot((20, 20, 1), high=3)
        show, env.observation_space = env._show, spaces.Box(0, 255, (20, 20, 1), np.uint8)
        env._show = lambda: show() // 85
        return env

    run = trained(grid, "a2c", 3000, horizon=5)
    assert run.policy.spec.network.convolutional
    assert run.score == 5


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (np.full((8, 8, 3), 0.5), "float64 values from 0.5 to 0.5, .* uint8, cannot hold"),
        (np.zeros((3, 8, 8), np.uint8), r"shape \(3, 8, 8\), but its space has \(8, 8, 3\)"),
    ],
)
def test_a_picture_that_does_not_fit_its_space_is_refused(picture, message):
    with pytest.raises(genegate.InputError, match=message):
        trained(lambda: Shown(spaces.Box(0, 255, (8, 8, 3), np.uint8), lambda _: picture), "ppo")


@pytest.mark.parametrize("algo", ["ppo", "ars"])
def test_one_wild_reading_leaves_no_trace(algo):
    readings = []

    def show(bit):
        readings.append(bit)
        return np.array([65_535 if len(readings) == 150 else 1 + bit / 10], np.float32)

    run = trained(lambda: Shown(spaces.Box(0, np.inf, (1,)), show), algo)
    assert len(readings) > 4000
    assert run.score == 10
    assert run.policy.parameters.moments.variance == pytest.approx(0.05**2, rel=0.05)


@pytest.mark.parametrize("algo", ["ppo", "ars"])
@pytest.mark.parametrize("in_dict", [False, True])
def test_a_timestamp_keeps_its_precision_in_training_and_in_the_export(algo, in_dict):
    def show(bit):
        return {"at": np.array([STAMP + bit]), "mode": 1} if in_dict else np.array([STAMP + bit])

    box = spaces.Box(0, np.inf, (1,), np.float32)
    space = spaces.Dict({"at": box, "mode": spaces.Discrete(2)}) if in_dict else box
    run = trained(lambda: Shown(space, show), algo)
    assert run.score == 10
    genegate.export(run.policy, numpy="exported.py")
    for act in (run.policy.act, runpy.run_path("exported.py")["act"]):
        assert [act(show(bit)) for bit in (0, 1)] == [0, 1]


class Forbidding(Counter):
    """Pays for the action that is illegal on every other step."""

    def __init__(self, first_mask, observed):
        super().__init__(length=30)
        self.first_mask, self.observed = first_mask, observed
        if observed:
            self.observation_space = spaces.Dict({"action_mask": spaces.MultiBinary(2)})

    def step(self, action):
        assert self.legal[action]
        observation, _, *ends, _ = super().step(action)
        told = self.time >= self.first_mask and not self.observed
        return observation, float(action), *ends, {"action_mask": self.legal} if told else {}

    def observe(self):
        self.legal = np.array([1, self.time < self.first_mask or self.time % 2 == 0], np.int8)
        return {"action_mask": self.legal} if self.observed else np.ones(1, np.float32)


@pytest.mark.parametrize("algo", ["a2c", "ars"])
@pytest.mark.parametrize(
    ("first_mask", "observed", "best"), [(1, False, 15), (20, False, 25), (0, True, 15)]
)
def test_masks_are_obeyed_wherever_and_whenever_they_come(algo, first_mask, observed, best):
    run = trained(lambda: Forbidding(first_mask, observed), algo, 3000, out="run")
    assert run.score == best
    assert genegate.load("run").spec.masked
    if observed:
        genegate.export("run", numpy="exported.py")
        for act in (run.policy.act, runpy.run_path("exported.py")["act"]):
            assert [act({"action_mask": np.array([1, n], np.int8)}) for n in (0, 1)] == [0, 1]


@pytest.mark.parametrize("declared", [False, True])
def test_evolution_plays_long_episodes_whole(declared, caplog):
    def env():
        return TimeLimit(Counter(ending=None), 2000) if declared else Counter(2000)

    records = []
    trained(env, "ars", 4000, population=2, eval_episodes=1, progress=records.append)
    assert [record["population_mean"] for record in records] == [2000]
    assert not caplog.text


@pytest.mark.parametrize("wrap", [lambda r: [r], lambda r: jnp.array([r]), np.atleast_2d])
def test_a_reward_in_an_array_is_one_number(wrap):
    assert trained(lambda: TransformReward(Counter(3), wrap), "ars", 1).score == 3


def test_several_rewards_are_refused():
    with pytest.raises(genegate.Error, match=r"\[1.0, 1.0\], which is not one number"):
        trained(lambda: TransformReward(Counter(3), lambda r: [r, r]), "ars")


@pytest.mark.parametrize("factory", [lambda **_: Counter(50), lambda: Counter(50), Counter])
def test_any_factory_obeys_a_step_limit(factory):
    run = trained(factory, "ars", 1, env_kwargs={"max_episode_steps": 2})
    assert run.evaluation.lengths == [2] * 10


class ParallelEnv:
    possible_agents = ("left", "right")

    def step(self, actions):
        return {}, {}, {}, {}, {}


class Gymnax:
    default_params = ()

    def step(self, key, state, action, params):
        return 0, state, 0.0, True, {}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (ParallelEnv, "multi-agent"),
        (ParallelEnv(), "multi-agent"),
        (Gymnax(), "GymnaxToGymWrapper"),
        ((Gymnax(), ()), "GymnaxToGymWrapper"),  # as gymnax.make returns it
        (lambda: (Gymnax(), ()), "GymnaxToGymWrapper"),
        ("highway-fast-v0", "PACKAGE:highway-fast-v0"),
    ],
)
def test_other_libraries_environments_are_named_for_what_they_are(env, message):
    with pytest.raises(genegate.InputError, match=message) as caught:
        genegate.train(env)
    assert "old Gym" not in str(caught.value)
    assert "did you mean" not in str(caught.value)


def test_a_package_that_registers_an_id_can_be_named_first(tmp_path, monkeypatch):
    code = "import gymnasium\ngymnasium.register('byway-fast-v0', 'tiny_envs:Counter')\n"
    (tmp_path / "byway_env.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    assert trained("byway_env:byway-fast-v0", "ars", 1).score == 3
    del gymnasium.registry["byway-fast-v0"]


@pytest.mark.parametrize("name", ["action_space", "observation_space"])
def test_a_billion_options_are_refused_by_their_number(name):
    with pytest.raises(genegate.InputError, match="1,000,000,000"):
        genegate.train(type("Vast", (Counter,), {name: spaces.Discrete(10**9)}))
