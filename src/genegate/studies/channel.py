"""Two LSTMs and a noisy channel between them, scored exactly and a population at a time.

Weights are [..., size], in NumPy or in JAX, whichever `xp` is. Nothing is sampled: there are
only 16 messages and 128 words, so every error is summed over all of them.
"""

from dataclasses import dataclass
from itertools import product
from types import ModuleType

import numpy as np

from genegate.networks.layers import Array

FLIP = 0.01
# Row i holds the bits of i, the most significant first.
MESSAGES, WORDS = (np.array(list(product((0, 1), repeat=n)), np.float32) for n in (4, 7))


def sigmoid(xp: ModuleType, x: Array) -> Array:
    return 0.5 + 0.5 * xp.tanh(0.5 * x)


@dataclass(frozen=True)
class Coder:
    """An LSTM that reads all bits in one step, and a linear layer that gives a logit for each.

    Its state is reset for each message, so the forget gate and the recurrent weights would
    multiply zeros, and are left out.
    """

    inputs: int
    units: int
    outputs: int

    @property
    def gate_weights(self) -> int:
        return (self.inputs + 1) * 3 * self.units

    @property
    def size(self) -> int:
        return self.gate_weights + (self.units + 1) * self.outputs

    def __call__(self, xp: ModuleType, weights: Array, bits: np.ndarray) -> Array:
        """Logits [..., rows, outputs] for `bits` [rows, inputs]."""
        lead, units, split = weights.shape[:-1], self.units, self.gate_weights
        gates = weights[..., :split].reshape(*lead, 3, self.inputs + 1, units)
        linear = weights[..., split:].reshape(*lead, units + 1, self.outputs)
        sums = np.pad(2 * bits - 1, [(0, 0), (0, 1)], constant_values=1) @ gates
        admit, show, new = (sums[..., gate, :, :] for gate in range(3))
        hidden = sigmoid(xp, show) * xp.tanh(sigmoid(xp, admit) * xp.tanh(new))
        return hidden @ linear[..., :-1, :] + linear[..., -1:, :]


ENCODER, DECODER = Coder(4, 18, 7), Coder(7, 20, 4)
SIZE = ENCODER.size + DECODER.size


def chances(xp: ModuleType, codebook: Array, flip: float = FLIP) -> Array:
    """[..., messages, words]: how likely each word is to arrive, given codewords [..., 16, 7].

    A codeword's entry between 0 and 1 is the chance that the bit is sent as 1.
    """
    ones = flip + (1 - 2 * flip) * codebook
    return xp.exp(xp.log(ones) @ WORDS.T + xp.log(1 - ones) @ (1 - WORDS.T))


def squared_error(xp: ModuleType, codebook: Array, decoded: Array) -> Array:
    """The mean over bits, for `decoded` [..., 128, 4]. On hard bits it is the bit error rate."""
    arrives = chances(xp, codebook).swapaxes(-1, -2)
    ones, zeros = arrives @ MESSAGES, arrives @ (1 - MESSAGES)
    return (ones * (1 - decoded) ** 2 + zeros * decoded**2).sum(axis=(-1, -2)) / MESSAGES.size


def loss(xp: ModuleType, weights: Array, hard: bool = True) -> Array:
    """The paper's loss. Unless `hard`, bits are drawn at random, which gives it a gradient."""
    logits = ENCODER(xp, weights[..., : ENCODER.size], MESSAGES)
    codebook = (logits > 0).astype(np.float32) if hard else sigmoid(xp, logits)
    decoded = sigmoid(xp, DECODER(xp, weights[..., ENCODER.size :], WORDS))
    return squared_error(xp, codebook, decoded)


def bit_error_rate(codebook: np.ndarray, decoded: np.ndarray) -> float:
    return float(squared_error(np, codebook.astype(float), decoded.astype(float)))


def chances_of_one(codebook: np.ndarray) -> np.ndarray:
    """[..., words, 4]: how likely each bit of the message is to be 1, given the word."""
    arrives = chances(np, codebook.astype(float)).swapaxes(-1, -2)
    return np.asarray(arrives @ MESSAGES / arrives.sum(axis=-1, keepdims=True))


def least_error_rate(codebook: np.ndarray) -> Array:
    """The bit error rate of the best decoder that a codebook could have."""
    return squared_error(np, codebook.astype(float), 1.0 * (chances_of_one(codebook) > 0.5))
