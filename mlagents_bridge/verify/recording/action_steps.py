"""Find the steps of a spec that turn the network's continuous actions into the recorded ones.

Any chain of clips, scales, offsets and reorderings makes each recorded action a straight line of one of the network's,
cut off at two bounds. So one line is fitted for each action, on the values as they are, after tanh and after sigmoid.
Arrays have a row for each decision.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ...spec.steps import Clip, Numbers, Offset, Reorder, Rescale, Scale, Simple, Step
from ...spec.writer import flow
from ..judging import allowed_errors
from ..steps import run_steps
from .matching import FAR

Chain = tuple[Step, ...]
_POINTS = 4  # different values that show a line to be one, since any two lie on a line
_EXACT = 2e-6  # of an action's size: what float32 leaves of a perfect fit


class _Line(NamedTuple):
    column: int  # of the network's actions
    slope: float
    offset: float


def fit_steps(raw: np.ndarray, recorded: np.ndarray, stated: Chain) -> Chain | None:
    """The shortest of the chains that fit best. It keeps a clip of `stated`, the spec's steps, that does no harm."""
    if len(raw) < _POINTS or not np.isfinite(raw).all() or not np.ptp(recorded, axis=0).any():
        return None
    fit = _Fit(raw, recorded)
    chains = [chain for squash in ((), (Simple("tanh"),), (Simple("sigmoid"),)) for chain in fit.chains(squash)]
    errors = [fit.errors(chain).max() for chain in chains]
    if min(errors, default=np.inf) > FAR:
        return None
    limit = 2 * min(errors) + _EXACT
    tidy = [fit.tidied(chain, 2 * limit) for chain, error in zip(chains, errors, strict=True) if error <= limit]
    best = min(tidy, key=lambda chain: len(flow(chain)))
    if any(isinstance(step, Clip) for step in best):
        return best
    kept = [(step, *best) for step in stated[:1] if isinstance(step, Clip)]
    kept += [(*best, step) for step in stated[1:][-1:] if isinstance(step, Clip) and len(step.low + step.high) == 2]
    return next((chain for chain in kept if fit.errors(chain).max() <= 2 * limit), best)


def reached_bounds(steps: Chain, inputs: int, actions: np.ndarray) -> np.ndarray:
    """[2, actions]: whether each action is ever at one end of what `steps` can give, and ever at the other."""
    ends = [run_steps(np.full(inputs, end), steps, {}) for end in (-1e30, 1e30)]
    return np.array([np.isclose(actions, end, rtol=1e-3).any(0) for end in ends])


class _Fit:
    def __init__(self, raw: np.ndarray, recorded: np.ndarray) -> None:
        self._raw, self._recorded, self._sizes = raw, recorded, allowed_errors(recorded, 1.0)
        self._low, self._high = recorded.min(0), recorded.max(0)
        self._inside = (recorded > self._low + _EXACT * self._sizes) & (recorded < self._high - _EXACT * self._sizes)

    def errors(self, chain: Chain) -> np.ndarray:
        """The largest of each action."""
        errors = np.abs(run_steps(self._raw, chain, {}) - self._recorded) / self._sizes
        return np.nan_to_num(errors, nan=np.inf).max(0)

    def chains(self, squash: Chain) -> Iterator[Chain]:
        """The fitted lines in each way that a spec might write them."""
        x = run_steps(self._raw, squash, {})
        order, slope, offset = map(np.array, zip(*self._lines(x), strict=True))
        start = squash if order.tolist() == list(range(x.shape[1])) else (*squash, Reorder(tuple(order.tolist())))
        x, affine = x[:, order], (Scale(tuple(slope)), Offset(tuple(offset)))
        line = x * slope + offset
        noise = 2 * (np.abs(line - self._recorded) * self._inside).max(0) + _EXACT * self._sizes.max(0)
        low = np.where(line.min(0) < self._low - noise, self._low, -np.inf)
        high = np.where(line.max(0) > self._high + noise, self._high, np.inf)
        for clip in _clips(low, high):
            yield (*start, *affine, *clip)
        for clip in _clips(*np.sort([(low - offset) / slope, (high - offset) / slope], 0)):
            yield (*start, *clip, *affine)
            if (slope > 0).all() and np.abs(run_steps(x, clip, {})).max() < 1.01:
                yield (*start, *clip, Rescale(tuple(offset - slope), tuple(offset + slope)))

    def _lines(self, x: np.ndarray) -> list[_Line]:
        count = self._recorded.shape[1]
        lines = {i: line for i in range(count) if (line := self._measured(x, i))}
        usual = [tuple(np.median([line[1:] for line in lines.values()], 0))] if lines else []
        for i in sorted(set(range(count)) - set(lines)):
            taken = {line.column for line in lines.values()}
            columns = sorted(range(x.shape[1]), key=lambda column: (column in taken, column != i))
            low, high, y = self._low[i], self._high[i], self._recorded[:, i]
            guesses = [*usual, (1.0, 0.0), *([((high - low) / 2, (high + low) / 2)] if high > low else [])]
            # An action that is nearly always at a bound shows no line, so it gets the likeliest one that fits.
            lines[i] = min(
                (_Line(column, *guess) for column, guess in product(columns, guesses)),
                key=lambda line: np.abs((x[:, line.column] * line.slope + line.offset).clip(low, high) - y).max(),
            )
        return [lines[i] for i in range(count)]

    def _measured(self, x: np.ndarray, action: int) -> _Line | None:
        x, y = x[self._inside[:, action]], self._recorded[self._inside[:, action], action]
        if len(np.unique(y)) < _POINTS:
            return None
        dx, dy = x - x.mean(0), y - y.mean()
        slopes = np.nan_to_num(dy @ dx / (dx * dx).sum(0))
        misses = np.abs(dx * slopes - dy[:, None]).max(0)
        column = action if action < len(misses) and misses[action] <= 2 * misses.min() else int(misses.argmin())
        return _Line(column, slopes[column], y.mean() - slopes[column] * x[:, column].mean())

    def tidied(self, chain: Chain, limit: float) -> Chain:
        """With the roundest numbers that stay within `limit`, and without the steps that then do nothing."""
        for i, step in enumerate(chain):
            for name in {Scale: ["factor"], Offset: ["amount"]}.get(type(step), ["low", "high"]):
                if hasattr(step, name):
                    chain = _with(chain, i, name, self._rounded(chain, i, name, limit))
        return tuple(step for step in chain if step not in (Scale((1.0,)), Offset((0.0,)), Rescale((-1.0,), (1.0,))))

    def _rounded(self, chain: Chain, i: int, name: str, limit: float) -> np.ndarray:
        """One number for all the actions if that will do."""
        exact = np.array(getattr(chain[i], name))
        for decimals in range(10):
            shared = np.round(np.median(exact, keepdims=True), decimals)
            if self.errors(_with(chain, i, name, shared)).max() <= limit:
                return shared
        best = exact
        for decimals in reversed(range(10) if len(exact) > 1 else ()):
            rounded = np.round(exact, decimals)
            best = np.where(self.errors(_with(chain, i, name, rounded)) <= limit, rounded, best)
        return best


def _with(chain: Chain, i: int, name: str, values: np.ndarray) -> Chain:
    numbers: Numbers = tuple(int(x) if x.is_integer() else x for x in values.tolist())  # written as 2, not as 2.0
    return (*chain[:i], replace(chain[i], **{name: numbers}), *chain[i + 1 :])  # type: ignore[arg-type]


def _clips(low: np.ndarray, high: np.ndarray) -> Iterator[Chain]:
    """A bound that no action reached is infinite. It may well be that of the other actions, or of the other side."""
    lows, highs = low[np.isfinite(low)], high[np.isfinite(high)]
    if not len(lows) + len(highs):
        yield ()
        return
    widest = np.abs([*lows, *highs]).max()
    yield (Clip((-widest,), (widest,)),)
    yield (Clip((min(lows, default=-np.inf),), (max(highs, default=np.inf),)),)
    yield (Clip(tuple(low), tuple(high)),)
