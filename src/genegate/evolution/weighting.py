"""From candidates' losses to the weight of each one's offset in the centre's step.

Every rule gives the same weights when the losses are shifted or scaled, and zeros when they
are all equal.
"""

import math

import numpy as np


def failures_last(losses: np.ndarray) -> np.ndarray:
    """Finite losses, in which each that was not is worse than all that were."""
    finite = np.isfinite(losses)
    if finite.all():
        return losses
    if not finite.any():
        return np.zeros_like(losses)
    worst = losses[finite].max()
    gap = np.ptp(losses[finite]) / finite.sum() or max(1.0, abs(worst))
    return np.where(finite, losses, worst + gap)


def _unit_range(losses: np.ndarray) -> np.ndarray:
    """Losses from 0 to 1, whose squares can neither overflow nor vanish."""
    lowest = losses.min()
    scaled: np.ndarray = (losses - lowest) / (losses.max() - lowest or 1.0)
    return scaled


def _centred(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Each one's gap below the mean, and `std` or 1. On a few values NumPy's own is far slower."""
    gaps = values.sum() / len(values) - values
    return gaps, math.sqrt((gaps * gaps).sum() / len(gaps)) or 1.0


def standardised(losses: np.ndarray) -> np.ndarray:
    """The score-weighted mean of Naumov and Blagov's equation 1, taken over the offsets."""
    gaps, deviation = _centred(_unit_range(losses))
    weights: np.ndarray = gaps / deviation / len(losses)
    return weights


def top_directions(losses: np.ndarray, fraction: float) -> np.ndarray:
    """ARS (Mania, Guy and Recht, 2018), for mirrored pairs: only the best pairs count."""
    pairs = _unit_range(losses).reshape(-1, 2)
    top = np.argsort(pairs.min(axis=1), kind="stable")[: max(1, round(fraction * len(pairs)))]
    weights = np.zeros_like(pairs)
    best = pairs[top]
    weights[top, 0] = (best[:, 1] - best[:, 0]) / _centred(best.ravel())[1] / len(top)
    return weights.ravel()


def centred_ranks(losses: np.ndarray) -> np.ndarray:
    """OpenAI-ES (Salimans and others, 2017): from 1/2 for the best to -1/2, ties sharing."""
    ordered = np.sort(losses)
    ranks = (ordered.searchsorted(losses) + ordered.searchsorted(losses, "right") - 1) / 2
    weights: np.ndarray = (0.5 - ranks / (len(losses) - 1)) / len(losses)
    return weights
