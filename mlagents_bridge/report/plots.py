"""Plot each action of the model against the recorded one, as SVG."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from .markup import tag

_MOST_POINTS = 200  # in one plot, which keeps the page small however long the recording is
_LEFT, _TOP, _HEIGHT = 64, 10, 130  # of the area inside the axes, in pixels
_Span = tuple[float, float]


class Series(NamedTuple):
    """Arrays of [steps, agents, actions], with the continuous actions first. `first` is [steps, agents]."""

    recorded: np.ndarray
    played: np.ndarray
    wrong: np.ndarray
    first: np.ndarray


def plots(series: Series, continuous: int) -> Iterator[Element]:
    yield tag(
        "p.legend",
        tag("span.key.recorded", "recording"),
        tag("span.key.played", "model"),
        tag("span.key.wrong", "differs"),
        tag("span.key.start", "episode start"),
    )
    yield tag(
        "p.aside",
        "The first plot follows one agent from shortly before the first difference, if there is one. The second "
        "samples the whole recording. Its dots lie on the diagonal where the model is right.",
    )
    for i in range(series.recorded.shape[2]):
        recorded, played, wrong = (array[..., i] for array in series[:3])
        name = f"Continuous action {i}" if i < continuous else f"Discrete branch {i - continuous}"
        verdict = f"differs in {wrong.sum():,} of" if wrong.any() else "agrees in all"
        one = Series(recorded, played, wrong, series.first)
        caption = tag("figcaption" + ".wrong" * bool(wrong.any()), f"{name} {verdict} {wrong.size:,} decisions")
        yield tag("figure", caption, _over_time(one, name), _against_each_other(one, name))


def _over_time(one: Series, name: str) -> Element:
    step, agent = np.argwhere(one.wrong)[0] if one.wrong.any() else (0, 0)
    steps = np.arange(len(one.wrong))[max(step - _MOST_POINTS // 4, 0) :][:_MOST_POINTS]
    recorded, played, wrong, first = (array[steps, agent] for array in one)
    axes = _Axes(560, (steps[0], max(steps[-1], steps[0] + 1)), _span(recorded, played))
    starts = "".join(f"M{x:.1f} {_TOP}v{_HEIGHT}" for x in axes.x(steps[first]))
    return axes.figure(
        f"{name} over time",
        (f"decision of agent {agent}", "action"),
        tag("path.start", d=starts),
        tag("path.recorded", d=axes.path(steps, recorded, "L")),
        tag("path.played", d=axes.path(steps, played, "L")),
        tag("path.dots.wrong", d=axes.path(steps[wrong], played[wrong], "h0M")),
    )


def _against_each_other(one: Series, name: str) -> Element:
    span = _span(one.recorded, one.played)
    axes, dots = _Axes(_HEIGHT, span, span), []
    for kind, chosen in (("played", ~one.wrong), ("wrong", one.wrong)):
        every = int(chosen.sum()) // _MOST_POINTS + 1
        dots.append(
            tag(f"path.dots.{kind}", d=axes.path(one.recorded[chosen][::every], one.played[chosen][::every], "h0M"))
        )
    diagonal = tag("path.start", d=axes.path(np.array(span), np.array(span), "L"))
    return axes.figure(f"{name}, model against recording", ("recording", "model"), diagonal, *dots)


def _span(*arrays: np.ndarray) -> _Span:
    values = np.concatenate([array[np.isfinite(array)] for array in arrays])
    low, high = float(values.min()), float(values.max())
    return (low, high) if low < high else (low - max(abs(low), 1), high + max(abs(high), 1))


class _Axes(NamedTuple):
    width: int
    across: _Span
    up: _Span

    def x(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.across, (_LEFT + 4, _LEFT + self.width - 4))

    def y(self, values: np.ndarray) -> np.ndarray:
        return np.interp(np.nan_to_num(values, nan=np.inf), self.up, (_TOP + _HEIGHT - 4, _TOP + 4))

    def path(self, xs: np.ndarray, ys: np.ndarray, joint: str) -> str:
        """With the joint "L" this is a line. With "h0M" each point is a stroke of no length, which shows as a dot."""
        points = joint.join(f"{x:.1f} {y:.1f}" for x, y in zip(self.x(xs), self.y(ys), strict=True))
        return f"M{points}h0" if points else ""

    def figure(self, title: str, labels: tuple[str, str], *paths: Element) -> Element:
        right, below = _LEFT + self.width, _TOP + _HEIGHT + 14
        texts = (
            (f"{self.up[1]:.3g}", _LEFT - 5, _TOP + 8, "end"),
            (labels[1], _LEFT - 5, _TOP + _HEIGHT // 2 + 4, "end"),
            (f"{self.up[0]:.3g}", _LEFT - 5, _TOP + _HEIGHT, "end"),
            (_tick(self.across[0]), _LEFT, below, "start"),
            (labels[0], _LEFT + self.width // 2, below + 12, "middle"),
            (_tick(self.across[1]), right, below, "end"),
        )
        return tag(
            "svg",
            tag("rect", x=_LEFT, y=_TOP, width=self.width, height=_HEIGHT),
            *paths,
            *(tag("text", text, x=x, y=y, text_anchor=anchor) for text, x, y, anchor in texts),
            width=right + 4,
            viewBox=f"0 0 {right + 4} {below + 18}",
            role="img",
            aria_label=title,
        )


def _tick(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e8 else f"{value:.3g}"
