"""The update that PPO and A2C share: advantages from a critic, then gradient steps on both."""

from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from genegate.algorithms.advantages import RewardScale, generalised_advantages, scaled_rewards
from genegate.algorithms.compilation import Compiled
from genegate.algorithms.compiled import Arrays
from genegate.algorithms.gradient import Batch, GradientLearner, GradientSettings
from genegate.algorithms.transitions import Transitions, transitions_of
from genegate.collect.rollout import Rollout
from genegate.envs.probing import EnvFacts
from genegate.evolution.ranges import Log
from genegate.lazy import jax, jnp
from genegate.networks.images import dense_width
from genegate.networks.layers import Array
from genegate.networks.network import Network
from genegate.networks.normaliser import CLIP
from genegate.networks.spec import Parameters, PolicySpec
from genegate.settings.base import Fraction, Positive, ranges
from genegate.settings.presets import PLAIN_LEARNER
from genegate.streams import Stream, stream

if TYPE_CHECKING:
    from genegate.algorithms.pixels import SharedTrunk

# Below this many samples an update, handing the critic to a thread costs more than it saves.
_SAMPLES_WORTH_A_THREAD = 4096


class ActorCriticSettings(GradientSettings):
    SEARCH_SPACE = ranges(gae_lambda=(0.8, 1), horizon=Log(8, 128))
    gae_lambda: Fraction = Field(default=0.95, description="lambda of the advantage estimate")
    entropy_weight: float = Field(default=0.0, ge=0, description="weight of the entropy bonus")
    value_weight: Positive = Field(default=0.5, description="weight of the critic's loss")
    critic_activation: Literal["relu", "tanh"] = Field(
        default="relu", description="the critic's activation, where it has its own hidden layers"
    )
    normalize_rewards: bool = Field(
        default=True, description="divide rewards by the standard deviation of returns"
    )


class ActorCritic(GradientLearner):
    """Actor and critic are networks apart, and each clips its own gradient.

    On an image they share a trunk. The critic is then one layer, at the end of the actor's vector.
    """

    @classmethod
    def defaults_for(cls, facts: EnvFacts, steps: int) -> dict[str, Any]:
        if not (images := facts.observations.images):
            return {}
        width = max(dense_width(pixels) for _, pixels in images)
        rewards = {"clip_rewards": True, "normalize_rewards": False} if facts.atari_repeat else {}
        own = {"hidden": (width,), "entropy_weight": 0.01, "initial_log_std": -0.5}
        return own | PLAIN_LEARNER | rewards

    def __init__(self, spec: PolicySpec, settings: Any, start: Parameters) -> None:
        super().__init__(spec, settings, start)
        self._trunk: SharedTrunk | None = None
        size, images = spec.observations.size, spec.observations.images
        if spec.network.convolutional:
            from genegate.algorithms import pixels

            self._trunk = pixels.SharedTrunk(spec, settings, self.device, self.gradient_steps > 0)
            self.forward_pass = self._trunk.forward_pass
            self._critic = Network.of(spec.network.genes, (), 1)
        else:
            activation = settings.critic_activation
            self._critic = Network.of(size, settings.hidden, 1, images, activation=activation)
        rng = stream(settings.seed, Stream.CRITIC_WEIGHTS)
        critic = self._critic.initial(rng, 1.0, settings.input_gain)
        if self._trunk:
            self.arrays["actor"] = self.train_state(start.weights, start.log_std, critic)
        else:
            self.arrays["critic"] = self.train_state(critic)
        self.arrays["reward_scale"] = RewardScale.empty(settings.actors)
        samples = self.gradient_steps * min(settings.batch_size, self.minibatch_size)
        if samples >= _SAMPLES_WORTH_A_THREAD and not self._trunk and self.device.platform == "cpu":
            self._compiled = _SideBySide(self.learn, self.device)

    gradient_steps = 0  # on minibatches in an update; with none, it takes one on the whole batch
    minibatch_size = 0

    @abstractmethod
    def policy_loss(self, log_probs: Array, old_log_probs: Array, advantages: Array) -> Array: ...

    def scaled_advantages(self, advantages: Array) -> Array:
        return advantages

    def batch(self, rollout: Rollout, seen: Parameters, gate: Array | None, rate: Array) -> Batch:
        if self._trunk:
            return Batch(Transitions.of(rollout, *self._trunk.inputs(rollout)), gate, rate)
        return Batch(transitions_of(rollout, self.spec.normaliser(seen.moments)), gate, rate)

    def learn(self, arrays: Arrays, batch: Batch) -> tuple[Arrays, dict[str, Array]]:
        settings, trunk, seen = self.settings, self._trunk, batch.transitions
        networks = {"actor": self.spec.network} | ({} if trunk else {"critic": self._critic})
        states = {name: arrays[name] for name in networks}
        old = {name: state.weights for name, state in states.items()}
        features = trunk.acted_features(seen.inputs) if trunk else seen.inputs
        values, next_values = self.values(old, features), self.values(old, seen.next_inputs)
        reward_scale, advantages = self._advantages(
            arrays["reward_scale"], seen, values, next_values
        )
        returns, scaled = values + advantages, self.scaled_advantages(seen.samples(advantages))
        taken = seen.samples((seen.logit_masks, seen.raw_actions))

        def log_prob_and_entropy(actor: Array, features: Array, *taken: Any) -> tuple[Array, Array]:
            outputs = (trunk.outputs if trunk else self.outputs)(actor, features, batch.gate)
            return self.log_prob_and_entropy(actor, outputs, *taken)

        def loss(weights: Arrays, inputs: Any, taken: Any, *targets: Array) -> Array:
            old_log_probs, advantages, returns = targets
            features = trunk.features(weights["actor"], inputs) if trunk else inputs
            log_probs, entropy = log_prob_and_entropy(weights["actor"], features, *taken)
            total = self.policy_loss(log_probs, old_log_probs, advantages)
            if settings.entropy_weight:
                total -= settings.entropy_weight * entropy
            errors = self.values(weights, features) - returns
            return total + settings.value_weight * jnp.square(errors).mean()

        def descend(states: Arrays, samples: Any) -> Arrays:
            gradients = jax.grad(loss)({n: state.weights for n, state in states.items()}, *samples)
            rate = batch.learning_rate
            return {n: self.descend(states[n], gradients[n], rate, networks[n]) for n in states}

        def descend_on(states: Arrays, indices: Array) -> tuple[Arrays, None]:
            rows = jax.tree.map(lambda x: x.at[indices].get(mode="promise_in_bounds"), samples)
            return descend(states, rows), None

        old_log_probs, entropy = log_prob_and_entropy(old["actor"], seen.samples(features), *taken)
        samples = seen.samples(seen.inputs), taken, old_log_probs, scaled, seen.samples(returns)
        if batch.minibatches is None:
            states = descend(states, samples)
        else:
            states = jax.lax.scan(descend_on, states, batch.minibatches)[0]
        metrics = {"entropy": entropy, "value_loss": jnp.square(seen.samples(advantages)).mean()}
        return states | {"reward_scale": reward_scale}, metrics

    def values(self, weights: Arrays, features: Array) -> Array:
        critic = weights["actor"][-self._critic.size :] if self._trunk else weights["critic"]
        return self._critic.apply(jnp, self._critic.unflatten(critic), features)[0][..., 0]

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

        halves = {"actor", "entropy"}, {"critic", "reward_scale", "value_loss"}
        self._actor, self._critic = (Compiled(partial(half, keys), device) for keys in halves)
        self._thread = ThreadPoolExecutor(1)

    def __call__(self, *arguments: Any) -> list[dict[str, Any]]:
        Compiled.prepare([self._actor, self._critic], *arguments)
        pending = self._thread.submit(lambda: jax.block_until_ready(self._critic(*arguments)))
        first = jax.block_until_ready(self._actor(*arguments))
        return [one | other for one, other in zip(first, pending.result(), strict=True)]
