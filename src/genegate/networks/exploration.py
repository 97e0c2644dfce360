"""How actors in training depart from the policy's likeliest action."""

from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np

from genegate.networks.layers import Array, Dense
from genegate.networks.network import Network
from genegate.networks.spec import Forward, Parameters, PolicySpec

_ABOVE_ANY_VALUE = np.float32(1e9)  # and far below what rules out an illegal option
_LOWEST_LOG_STD, _LOG_STD_RANGE = -5.0, 6.0


@dataclass(frozen=True)
class Exploration:
    """Sampling from the policy's own distribution."""

    def noise(
        self, spec: PolicySpec, parameters: Parameters, rng: np.random.Generator, steps: int
    ) -> np.ndarray:
        """One actor's [steps, outputs]."""
        return spec.actions.noise(rng, steps, parameters.log_std)

    def forward(self, spec: PolicySpec, parameters: Parameters, carry: np.ndarray) -> Forward:
        return Forward(spec, parameters, len(carry), carry)


@dataclass(frozen=True)
class EpsilonGreedy(Exploration):
    """With a chance of `epsilon`, any legal action."""

    epsilon: float

    def noise(
        self, spec: PolicySpec, parameters: Parameters, rng: np.random.Generator, steps: int
    ) -> np.ndarray:
        random = rng.random((steps, 1)) < self.epsilon
        return np.where(
            random, _ABOVE_ANY_VALUE * rng.random((steps, spec.actions.size), np.float32), 0
        )


def with_log_std_outputs(network: Network) -> Network:
    """SAC's actor: the policy, whose last layer also gives log standard deviations."""
    last = network.output_layer
    return Network((*network.layers[:-1], Dense(last.inputs, 2 * last.outputs)))


def mean_and_log_std(xp: ModuleType, outputs: Array, policy: Network) -> tuple[Array, Array]:
    """The Gaussian that is squashed by tanh, from the outputs of `with_log_std_outputs(policy)`."""
    size = policy.output_layer.outputs
    mean = outputs[..., :size]
    if policy.output_layer.activation != "tanh":  # another algorithm's policy, which is clipped
        mean = xp.arctanh(xp.clip(mean, -0.999, 0.999))
    return mean, _LOWEST_LOG_STD + _LOG_STD_RANGE / 2 * (1 + xp.tanh(outputs[..., size:] + 0.5))


@dataclass(frozen=True)
class SquashedGaussian(Exploration):
    """Its weights are those of `with_log_std_outputs`. Noise that is held moves a body further."""

    redraw: float  # the chance at each step that the noise is drawn again
    fixed_std: float | None = None

    def noise(
        self, spec: PolicySpec, parameters: Parameters, rng: np.random.Generator, steps: int
    ) -> np.ndarray:
        last_drawn = np.maximum.accumulate(np.arange(steps) * (rng.random(steps) < self.redraw))
        noise: np.ndarray = rng.standard_normal((steps, spec.actions.size), np.float32)[last_drawn]
        return noise

    def forward(self, spec: PolicySpec, parameters: Parameters, carry: np.ndarray) -> Forward:
        actor = replace(spec, network=with_log_std_outputs(spec.network))
        forward = _SquashingForward(actor, parameters, len(carry), carry)
        forward.policy, forward.fixed_std = spec.network, self.fixed_std
        return forward


class _SquashingForward(Forward):
    policy: Network
    fixed_std: float | None

    def act(self, observations: np.ndarray, noise: np.ndarray) -> None:
        mean, log_std = mean_and_log_std(np, self(observations), self.policy)
        np.tanh(mean + noise * (self.fixed_std or np.exp(log_std)), out=noise)
