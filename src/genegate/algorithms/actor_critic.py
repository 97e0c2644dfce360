"""The update that PPO and A2C share: advantages from a critic, then gradient steps on both."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Literal, cast

from pydantic import Field

from genegate.algorithms.advantages import RewardScale, generalised_advantages, scaled_rewards
from genegate.algorithms.compilation import Compiled
from genegate.algorithms.compiled import Arrays
from genegate.algorithms.gradient import Batch, GradientLearner, GradientSettings
from genegate.algorithms.pairs import Pair
from genegate.algorithms.sequences import CRITIC_CARRY, RecurrentPair
from genegate.algorithms.transitions import Minibatch, Transitions, rows_at
from genegate.algorithms.whitening import load_lapack, whitening_matrix
from genegate.collect.rollout import Rollout
from genegate.envs.probing import EnvFacts
from genegate.errors import InputError
from genegate.evolution.ranges import Log
from genegate.lazy import jax, jnp
from genegate.networks.images import dense_width
from genegate.networks.layers import Array
from genegate.networks.network import POLICY_HELP, NetworkKind
from genegate.networks.normaliser import CLIP
from genegate.networks.spec import Parameters, PolicySpec
from genegate.settings.base import Fraction, Positive, ranges
from genegate.settings.presets import PLAIN_LEARNER
from genegate.streams import Stream, stream

# Below this many samples an update, handing the critic to a thread costs more than it saves.
_SAMPLES_WORTH_A_THREAD = 4096
_WORTH_WHITENING, _MOST_TO_WHITEN = 256, 4096  # inputs; the cost grows as their cube
_CHANNELS_WORTH_WHITENING = 12  # four frames in colour
_MEMORY_AFTER_AN_IMAGE = 128  # units, which read the dense layer that follows the convolutions


class ActorCriticSettings(GradientSettings):
    SEARCH_SPACE = ranges(gae_lambda=(0.8, 1), horizon=Log(8, 128))
    policy: NetworkKind = Field(default="mlp", description=POLICY_HELP)
    gae_lambda: Fraction = Field(default=0.95, description="lambda of the advantage estimate")
    entropy_weight: float = Field(default=0.0, ge=0, description="weight of the entropy bonus")
    value_weight: Positive = Field(default=0.5, description="weight of the critic's loss")
    critic_activation: Literal["relu", "tanh"] = Field(
        default="relu", description="the critic's activation, where it has its own hidden layers"
    )
    normalize_rewards: bool = Field(
        default=True, description="divide rewards by the standard deviation of returns"
    )
    whiten_inputs: bool = Field(
        default=False,
        description="train first layers as if inputs were uncorrelated; on for pictures and memory",
    )


class ActorCritic(GradientLearner):
    """Its `pair` runs the two networks: apart, on one trunk, or over sequences."""

    TRAINS_MEMORY = True

    @classmethod
    def defaults_for(cls, facts: EnvFacts, steps: int) -> dict[str, Any]:
        if not (images := facts.observations.images):
            return {}
        width = dense_width(images, "nature")
        rewards = {"clip_rewards": True, "normalize_rewards": False} if facts.atari_repeat else {}
        own = {"hidden": (width,), "entropy_weight": 0.01, "initial_log_std": -0.5}
        return own | PLAIN_LEARNER | rewards

    @classmethod
    def defaults_on_large_images(cls, facts: EnvFacts) -> dict[str, Any]:
        images, one_picture = facts.observations.images, facts.observations.is_one_picture
        return {
            "convolutions": "light",
            "whiten_inputs": one_picture and images[0][1].grid[2] <= _CHANNELS_WORTH_WHITENING,
        }

    @classmethod
    def defaults_with_memory(
        cls, facts: EnvFacts, steps: int, without: Mapping[str, Any]
    ) -> dict[str, Any]:
        if not facts.observations.images:
            return {"whiten_inputs": facts.observations.size <= _WORTH_WHITENING}
        return {"hidden": (*without["hidden"], _MEMORY_AFTER_AN_IMAGE)}

    @classmethod
    def kind(cls, settings: Any) -> NetworkKind:
        return cast(NetworkKind, settings.policy)

    @classmethod
    def check(cls, spec: PolicySpec, settings: Any) -> None:
        if spec.network.recurrent and settings.horizon == 1:
            raise InputError("a memory is learnt from consecutive steps, so horizon cannot be 1")
        read = spec.observations.size
        if spec.network.convolutional:
            read = math.prod(spec.network.layers[1].shapes["weight"][:-1])
        elif settings.whiten_inputs and spec.observations.images:
            raise InputError("whiten_inputs cannot be true where an image is among other inputs")
        if settings.whiten_inputs and read > _MOST_TO_WHITEN:
            raise InputError(f"whiten_inputs cannot be true for over {_MOST_TO_WHITEN:,} inputs")

    def __init__(self, spec: PolicySpec, settings: Any, start: Parameters) -> None:
        super().__init__(spec, settings, start)
        if settings.whiten_inputs:
            load_lapack()
        self.pair: Pair
        if spec.network.recurrent:
            self.pair = RecurrentPair(spec, settings)
        elif spec.network.convolutional:
            from genegate.algorithms.pixels import SharedTrunk

            self.pair = SharedTrunk(spec, settings, self.device, self.gradient_steps > 0)
            self.forward_pass = self.pair.forward_pass
        else:
            self.pair = Pair(spec, settings)
        rng, apart = stream(settings.seed, Stream.CRITIC_WEIGHTS), "critic" in self.pair.networks
        critic = self.pair.critic.initial(rng, 1.0, settings.input_gain)
        if apart:
            self.arrays["critic"] = self.train_state(critic)
        else:
            self.arrays["actor"] = self.train_state(start.weights, start.log_std, critic)
        self.arrays |= {"reward_scale": RewardScale.empty(settings.actors), **self.pair.memory()}
        samples = self.gradient_steps * min(settings.batch_size, self.minibatch_size)
        if samples >= _SAMPLES_WORTH_A_THREAD and apart and self.device.platform == "cpu":
            self._compiled = _SideBySide(self.learn, self.device)

    gradient_steps = 0  # on minibatches in an update; with none, it takes one on the whole batch
    minibatch_size = 0

    @abstractmethod
    def policy_loss(self, log_probs: Array, old_log_probs: Array, advantages: Array) -> Array: ...

    def scaled_advantages(self, advantages: Array) -> Array:
        return advantages

    def skip_rollout(self) -> None:
        self.arrays |= self.pair.memory()  # the episodes that it remembers may be over

    def batch(self, rollout: Rollout, seen: Parameters, gate: Array | None, rate: Array) -> Batch:
        return Batch(self.pair.transitions(rollout, seen), gate, rate)

    def learn(self, arrays: Arrays, batch: Batch) -> tuple[Arrays, dict[str, Array]]:
        settings, pair, seen = self.settings, self.pair, batch.transitions
        states = {name: arrays[name] for name in pair.networks}
        old = {name: state.weights for name, state in states.items()}
        before = pair.review(old, arrays, seen, batch.gate)
        reward_scale, advantages = self._advantages(
            arrays["reward_scale"], seen, before.values, before.next_values
        )
        returns = seen.samples(before.values + advantages)
        scaled = self.scaled_advantages(seen.samples(advantages))
        taken = seen.samples((seen.logit_masks, seen.raw_actions))
        whitening = None
        if settings.whiten_inputs:
            whitening = whitening_matrix(self.spec.network, pair.observed(seen))

        def loss(weights: Arrays, inputs: Any, taken: Any, *targets: Array) -> Array:
            old_log_probs, advantages, returns = targets
            outputs, values = pair.apply(weights, inputs, batch.gate)
            log_probs, entropy = self.log_prob_and_entropy(weights["actor"], outputs, *taken)
            total = self.policy_loss(log_probs, old_log_probs, advantages)
            if settings.entropy_weight:
                total -= settings.entropy_weight * entropy
            return total + settings.value_weight * jnp.square(values - returns).mean()

        def descend(states: Arrays, *samples: Any) -> Arrays:
            gradients = jax.grad(loss)({n: state.weights for n, state in states.items()}, *samples)
            rate = batch.learning_rate
            return {
                n: self.descend(states[n], gradients[n], rate, pair.networks[n], whitening)
                for n in states
            }

        def descend_on(states: Arrays, minibatch: Minibatch) -> tuple[Arrays, None]:
            inputs = pair.select(before.inputs, minibatch)
            return descend(states, inputs, *rows_at(targets, minibatch.samples)), None

        old_log_probs, entropy = self.log_prob_and_entropy(old["actor"], before.outputs, *taken)
        targets = taken, old_log_probs, scaled, returns
        if batch.minibatches is None:
            states = descend(states, before.inputs, *targets)
        else:
            states = jax.lax.scan(descend_on, states, batch.minibatches)[0]
        metrics = {"entropy": entropy, "value_loss": jnp.square(seen.samples(advantages)).mean()}
        return states | {"reward_scale": reward_scale, **before.memory}, metrics

    def _advantages(
        self, scale: RewardScale, seen: Transitions, values: Array, next_values: Array
    ) -> tuple[RewardScale, Array]:
        settings = self.settings
        rewards = jnp.sign(seen.rewards) if settings.clip_rewards else seen.rewards
        if settings.normalize_rewards:
            scale, rewards = scaled_rewards(scale, rewards, seen.ended, settings.gamma)
            if not settings.pool_rare_losses:  # as the paper's baseline does
                rewards = jnp.clip(rewards, -CLIP, CLIP)
        flags, decays = (seen.terminated, seen.ended), (settings.gamma, settings.gae_lambda)
        return scale, generalised_advantages(rewards, values, next_values, *flags, *decays)


class _SideBySide:
    """An update as two calls at once, one for each network, which keeps two cores busy.

    JAX drops whatever a call does not return, so both halves come from the one function.
    """

    def __init__(self, learn: Any, device: Any) -> None:
        whole = jax.jit(learn)  # traced once for both halves

        def half(keys: set[str], arrays: Arrays, batch: Batch) -> list[dict[str, Any]]:
            return [{k: part[k] for k in part.keys() & keys} for part in whole(arrays, batch)]

        halves = {"actor", "entropy"}, {"critic", CRITIC_CARRY, "reward_scale", "value_loss"}
        self._actor, self._critic = (Compiled(partial(half, keys), device) for keys in halves)
        self._thread = ThreadPoolExecutor(1)

    def __call__(self, *arguments: Any) -> list[dict[str, Any]]:
        Compiled.prepare([self._actor, self._critic], *arguments)
        pending = self._thread.submit(lambda: jax.block_until_ready(self._critic(*arguments)))
        first = jax.block_until_ready(self._actor(*arguments))
        return [one | other for one, other in zip(first, pending.result(), strict=True)]
