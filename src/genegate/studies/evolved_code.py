"""Training both LSTMs by evolution alone, to a code as good as Hamming's.

The paper's loss has a plateau wherever the two networks fail to agree. So the encoder is evolved
first, on how far apart its codewords are, and the decoder after it. No stage is given a codeword
or a rule: only the channel, and scores.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import genegate
from genegate.studies import channel
from genegate.studies.channel import DECODER, ENCODER, MESSAGES, WORDS, Coder

_POPULATION = 64
_MOST_STARTS = 40
_GOOD_ENOUGH = 0.00088  # Hamming's bit error rate, rounded up
_OTHERS = 1 - np.eye(len(MESSAGES), dtype=np.float32)


class Code(NamedTuple):
    weights: np.ndarray  # the encoder's, then the decoder's
    codebook: np.ndarray
    decoded: np.ndarray

    @property
    def bit_error_rate(self) -> float:
        return channel.bit_error_rate(self.codebook, self.decoded)


def evolve_code(seed: int) -> Code:
    rng, codes = np.random.default_rng(seed), []
    for _ in range(_MOST_STARTS):
        encoder = _evolve(rng, ENCODER, MESSAGES, _fresh(rng, ENCODER, 3), _crowding)
        codebook = _reassigned(rng, ENCODER(np, encoder, MESSAGES) > 0)
        codes.append(codebook)
        if channel.least_error_rate(codebook) <= _GOOD_ENOUGH:
            break
    encoder = _fitted(rng, ENCODER, MESSAGES, min(codes, key=channel.least_error_rate))
    codebook = ENCODER(np, encoder, MESSAGES) > 0
    decoder = _fitted(rng, DECODER, WORDS, channel.chances_of_one(codebook))
    return Code(np.concatenate([encoder, decoder]), codebook, DECODER(np, decoder, WORDS) > 0)


def _crowding(logits: np.ndarray, progress: float) -> np.ndarray:
    """Codewords repel each other on a sphere, and are pulled ever harder to its corners.

    Hard bits would freeze in the first fair code that they met.
    """
    points = logits / np.sqrt((logits**2).mean(axis=-1, keepdims=True))
    closeness = (np.exp(points @ points.swapaxes(-1, -2)) * _OTHERS).sum(axis=(-1, -2))
    return np.asarray(np.log(closeness) + progress * ((points**2 - 1) ** 2).mean(axis=(-1, -2)))


def _reassigned(rng: np.random.Generator, codebook: np.ndarray) -> np.ndarray:
    """Evolve which message gets which codeword, so that a wrong word costs few wrong bits."""
    found = genegate.minimize(
        lambda keys: channel.least_error_rate(codebook[keys.argsort(axis=-1)]),
        np.linspace(0, 1, len(codebook)),
        "cma-es",
        sigma=0.3,
        population=_POPULATION,
        budget=100 * _POPULATION,
        target=_GOOD_ENOUGH,
        vectorized=True,
        seed=int(rng.integers(2**31)),
    )
    return np.asarray(codebook[found.x.argsort()])


def _fitted(
    rng: np.random.Generator, coder: Coder, bits: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    signs, tries = np.float32(2) * wanted.astype(np.float32) - 1, []

    def error(logits: np.ndarray, progress: float) -> np.ndarray:
        return np.asarray(((np.tanh(logits) - signs) ** 2).mean(axis=(-1, -2)))

    for _ in range(_MOST_STARTS // 8):
        weights = _evolve(rng, coder, bits, _fresh(rng, coder, 0.5), error, sigma=0.05)
        tries.append(((coder(np, weights, bits) * signs < 0).sum(), weights))
        if tries[-1][0] == 0:
            break
    return min(tries, key=lambda each: each[0])[1]


def _fresh(rng: np.random.Generator, coder: Coder, spread: float) -> np.ndarray:
    weights = rng.normal(0, 0.3, coder.size)
    weights[: coder.gate_weights] *= spread / 0.3
    return weights


def _evolve(
    rng: np.random.Generator,
    coder: Coder,
    bits: np.ndarray,
    start: np.ndarray,
    loss: Callable[[np.ndarray, float], np.ndarray],
    sigma: float = 0.1,
    generations: int = 800,
) -> np.ndarray:
    seed = rng.integers(2**31).item()
    search = genegate.strategy(
        "openai-es", start, sigma, population=_POPULATION, step_size=0.5, seed=seed
    )
    for generation in range(generations):
        logits = coder(np, search.ask().astype(np.float32), bits)
        search.tell(loss(logits, generation / generations))
    return np.asarray(search.centre)
