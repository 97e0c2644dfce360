"""Learning with a memory: backpropagation through sequences of one fixed length.

    run both networks over the whole rollout, from the memory that each had before it
    cut each actor's steps into sequences, which start from the memory that this pass had there
    for each minibatch of sequences, run over them again, and differentiate

A sequence may span several episodes. The memory is cleared between them, so nothing is padded.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from genegate.algorithms.compiled import Arrays
from genegate.algorithms.pairs import Pair, Review
from genegate.algorithms.transitions import Minibatch, Transitions, flat, rows_at, with_stand_ins
from genegate.lazy import jax, jnp
from genegate.networks.layers import Array, Recurrent
from genegate.networks.network import Network
from genegate.networks.spec import PolicySpec

CRITIC_CARRY = "critic_carry"  # the critic never acts, so its memory stays with the learner


def sequences_in(steps: int, actors: int, longest: int) -> np.ndarray:
    """Indices [sequences, length] that cover a batch's samples, with the least overlap."""
    count = math.ceil(steps / longest)
    length = math.ceil(steps / count)
    starts = np.arange(count) * (steps - length) // max(count - 1, 1)
    samples = np.arange(steps * actors, dtype=np.uint32).reshape(steps, actors)
    sequences: np.ndarray = samples[starts[:, None] + np.arange(length)]
    return sequences.swapaxes(1, 2).reshape(-1, length)


def minibatches_of(chosen: np.ndarray, idle: np.ndarray | None) -> Minibatch:
    """For the sequences [minibatches, sequences, length] that were `chosen`.

    A step that was spent on a reset is run over, and another is learnt from in its place.
    """
    sequences = chosen.swapaxes(1, 2)
    samples = sequences.reshape(len(chosen), -1)
    if idle is None:
        return Minibatch(samples, sequences)
    places = np.array([with_stand_ins(each) for each in idle.ravel()[samples]])
    return Minibatch(np.take_along_axis(samples, places, axis=1), sequences, places)


class Sequences(NamedTuple):
    """Arrays are [steps, sequences, ...]."""

    inputs: Array
    first: Array  # where the memory is cleared before the step
    carries: Arrays  # each network's, before each step; only the first step's are needed
    places: Array | None  # [samples] indices of the steps to learn from; None is all


class RecurrentPair(Pair):
    """The actor and the critic each have a memory of their own."""

    def __init__(self, spec: PolicySpec, settings: Any) -> None:
        super().__init__(spec, settings)
        self._actors = settings.actors

    def memory(self) -> Arrays:
        return {CRITIC_CARRY: self.critic.initial_carry(self._actors)}

    def review(
        self, weights: Arrays, arrays: Arrays, seen: Transitions, gate: Array | None
    ) -> Review:
        starts: Arrays = {"actor": seen.carry, "critic": arrays[CRITIC_CARRY]}
        whole = Sequences(seen.inputs, seen.first, {n: x[None] for n, x in starts.items()}, None)
        outputs, values, memories = self._unrolled(weights, whole, gate)
        after = {name: jnp.concatenate(memory, axis=-1) for name, memory in memories.items()}
        before = {name: jnp.concatenate([starts[name][None], after[name][:-1]]) for name in after}
        # The memory is not yet cleared here, so a time limit's last observation is read with it.
        critic = self.critic.unflatten(weights["critic"])
        next_values = self.critic.apply(jnp, critic, seen.next_inputs, after["critic"])[0][..., 0]
        inputs = whole._replace(carries=before, places=seen.real)
        memory = {CRITIC_CARRY: after["critic"][-1]}
        return Review(seen.samples(outputs), values, next_values, inputs, memory)

    def select(self, inputs: Sequences, minibatch: Minibatch) -> Sequences:
        assert minibatch.sequences is not None
        steps, first = rows_at(flat((inputs.inputs, inputs.first)), minibatch.sequences)
        carries = rows_at(flat(inputs.carries), minibatch.sequences[:1])
        return Sequences(steps, first, carries, minibatch.places)

    def apply(self, weights: Arrays, inputs: Sequences, gate: Array | None) -> tuple[Array, Array]:
        results = flat(self._unrolled(weights, inputs, gate)[:2])
        outputs, values = results if inputs.places is None else rows_at(results, inputs.places)
        return outputs, values

    def _unrolled(
        self, weights: Arrays, seen: Sequences, gate: Array | None
    ) -> tuple[Array, Array, Arrays]:
        """At each step: the actor's outputs, the value, and each network's memory after it."""
        (outputs, actor_memory), (values, critic_memory) = (
            _over_time(self.networks[name], weights[name], seen, seen.carries[name][0], its_gate)
            for name, its_gate in (("actor", gate), ("critic", None))
        )
        return outputs, values[..., 0], {"actor": actor_memory, "critic": critic_memory}


def _over_time(
    network: Network, weights: Array, seen: Sequences, carry: Array, gate: Array | None
) -> tuple[Array, list[Array]]:
    """`network.apply` at each step in turn. The layers with no memory take all steps at once."""
    x, shape = flat(seen.inputs), (*seen.first.shape, -1)
    for layer, tensors in zip(network.layers, network.unflatten(weights), strict=True):
        if layer is network.output_layer and gate is not None:
            x = x * gate
        if isinstance(layer, Recurrent):
            input_sums = layer.input_sums(tensors, x).reshape(shape)
            memories = _memories(layer, layer.memory_weight(tensors), input_sums, seen.first, carry)
            x = flat(memories[0])
        else:
            x = layer.apply(jnp, tensors, x)
    return x.reshape(shape), memories


def _memories(
    layer: Recurrent, memory_weight: Array, input_sums: Array, first: Array, carry: Array
) -> list[Array]:
    """Each vector of the memory after each step [steps, sequences, outputs]."""

    def step(memory: list[Array], now: tuple[Array, Array]) -> tuple[list[Array], list[Array]]:
        sums, cleared = now
        memory = [jnp.where(cleared[:, None], 0, vector) for vector in memory]
        # The gradient of a split is one concatenation, where each slice's would be a padded copy.
        seen, recalled = (jnp.split(x, layer.blocks, 1) for x in (sums, memory[0] @ memory_weight))
        memory = layer.advance(jnp, seen, recalled, memory)
        return memory, memory

    memories: list[Array] = jax.lax.scan(step, layer.split(carry), (input_sums, first))[1]
    return memories
