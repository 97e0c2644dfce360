"""The action codec: a network's outputs in, a distribution and legal actions out."""

from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from genegate.errors import InputError
from genegate.networks.distributions import MAX_OUTPUTS, Categorical, Categoricals, Gaussian
from genegate.networks.layers import Array
from genegate.networks.spaces import Leaf, leaves, nested

# Added to an illegal choice's logit. Finite, because the entropy multiplies it by zero.
ILLEGAL = -1e30
MASK_KEY = "action_mask"  # in `info`, or in a Dict observation


class Head(NamedTuple):
    leaf: Leaf
    distribution: Gaussian | Categoricals
    columns: slice  # of the outputs
    log_stds: slice


class ActionCodec:
    """One independent distribution for each leaf of the space, over its own output columns."""

    def __init__(self, space: Space[Any], scaled: bool) -> None:
        self.space = space
        self.heads: list[Head] = []
        self.size = self.log_std_size = 0
        for leaf in leaves(space, "action"):
            each: Gaussian | Categoricals
            if isinstance(leaf.space, spaces.Box):
                each = Gaussian(leaf.space, scaled)
            else:
                each = (Categoricals if leaf.space.shape else Categorical)(leaf.space)
            columns = slice(self.size, self.size + each.size)
            log_stds = slice(self.log_std_size, self.log_std_size + each.log_std_size)
            self.heads.append(Head(leaf, each, columns, log_stds))
            self.size, self.log_std_size = columns.stop, log_stds.stop
        if not 0 < self.size <= MAX_OUTPUTS:
            raise InputError(f"actions need 1 to {MAX_OUTPUTS:,} outputs, not {self.size:,}")
        self._plain = None if self.heads[0].leaf.path else self.heads[0].distribution
        self._maskable = [head for head in self.heads if not head.distribution.log_std_size]
        every = np.arange(self.size)
        self.mask_columns = np.concatenate([every[:0], *(every[h.columns] for h in self._maskable)])
        # Where in a flat mask each choice's options begin.
        counts = [
            n
            for h in self.heads
            if isinstance(h.distribution, Categoricals)
            for n in h.distribution.counts
        ]
        self._choice_starts = np.cumsum([0, *counts])[:-1]

    def noise(self, rng: np.random.Generator, steps: int, log_std: np.ndarray) -> np.ndarray:
        """Exploration noise [steps, size], which turns outputs into raw_actions."""
        parts = [head.distribution.noise(rng, steps, log_std[head.log_stds]) for head in self.heads]
        return np.concatenate(parts, axis=1)

    def decode(self, raw_actions: np.ndarray) -> Iterable[Any]:
        """An action inside the space for each row of `raw_actions` [rows, size]."""
        if self._plain is not None:
            return self._plain.decode(raw_actions)
        parts = [head.distribution.decode(raw_actions[:, head.columns]) for head in self.heads]
        return [nested(self.space, iter(values)) for values in zip(*parts, strict=True)]

    def batch(self, raw_actions: np.ndarray) -> Any:
        """The same actions as a vector environment takes them: an array for each leaf."""
        parts = (head.distribution.batch(raw_actions[:, head.columns]) for head in self.heads)
        return nested(self.space, parts)

    def options(self, raw_actions: np.ndarray) -> tuple[np.ndarray, int]:
        """Each row's option in each choice [rows, choices], numbered through, and their count.

        A Box's value is a choice among the thirds of its range.
        """
        parts, count = [], 0
        for _, each, columns, _ in self.heads:
            chosen, counts = each.options(raw_actions[:, columns])
            parts.append(chosen + count + counts.cumsum() - counts)
            count += int(counts.sum())
        return np.concatenate(parts, axis=1), count

    def mean_chosen(self, xp: ModuleType, values: Array, preferences: Array) -> Array:
        """[rows]: the mean over discrete choices of the value of each one's preferred option."""
        chosen = [
            each.chosen(xp, values[..., columns], preferences[..., columns])
            for _, each, columns, _ in self.heads
            if isinstance(each, Categoricals)
        ]
        return xp.concatenate(chosen, axis=-1).mean(axis=-1)

    def log_prob(self, xp: ModuleType, outputs: Array, log_std: Array, raw_actions: Array) -> Array:
        """[rows], for `outputs` and `raw_actions` [rows, size]."""
        first, *rest = (
            each.log_prob(xp, outputs[..., columns], log_std[log_stds], raw_actions[..., columns])
            for _, each, columns, log_stds in self.heads
        )
        return sum(rest, first)

    def entropy(self, xp: ModuleType, outputs: Array, log_std: Array) -> Array:
        """The mean over rows."""
        return sum(
            each.entropy(xp, outputs[..., columns], log_std[log_stds])
            for _, each, columns, log_stds in self.heads
        )

    def write_mask(self, mask: Any, logit_mask: np.ndarray) -> None:
        """Set `logit_mask` [size], which is added to the outputs, from an environment's mask.

        A mask is one flag for each option of each discrete choice: flat, or nested like the space.
        """
        if mask is None:
            logit_mask.fill(0)
            return
        if not (isinstance(mask, np.ndarray) or all(map(np.isscalar, _values(mask)))):
            mask = np.concatenate([np.empty(0), *self._mask_parts(mask)], axis=None)
        legal = np.asarray(mask, bool).ravel()
        if len(legal) != len(self.mask_columns):
            raise InputError(
                f"the action mask has {len(legal)} entries, but the discrete actions have "
                f"{len(self.mask_columns)} options in all"
            )
        if not np.logical_or.reduceat(legal, self._choice_starts).all():
            raise InputError("the action mask leaves a choice with no legal option")
        logit_mask[self.mask_columns] = np.where(legal, 0, ILLEGAL)

    def _mask_parts(self, mask: Any) -> Iterator[Any]:
        for head in self._maskable:
            part = mask
            for key in head.leaf.path:
                if part is not None:
                    part = part.get(key) if isinstance(part, Mapping) else part[key]
            yield from _flags(np.ones(head.distribution.size) if part is None else part)


def _values(mask: Any) -> Iterable[Any]:
    return [None] if isinstance(mask, Mapping) else mask


def _flags(part: Any) -> Iterator[Any]:
    if isinstance(part, tuple | list):  # a MultiDiscrete's choices may differ in length
        for each in part:
            yield from _flags(each)
    else:
        yield part
