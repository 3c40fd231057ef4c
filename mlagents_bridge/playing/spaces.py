"""The simple spaces inside a Gymnasium space, which may be a Dict or a Tuple of others."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gymnasium import spaces

from ..errors import AgentError
from ..text import plain, quoted

_SIMPLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


@dataclass(frozen=True)
class Leaf:
    """`path` holds the keys and positions that lead from the whole space to this one."""

    path: tuple[str | int, ...]
    space: Any

    def pick(self, value: Any) -> Any:
        for key in self.path:
            value = value[key]
        return value

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{quoted(key) if isinstance(key, str) else key}]" for key in self.path)


def leaves(space: Any, path: tuple[str | int, ...] = ()) -> Iterator[Leaf]:
    """In the space's own order."""
    if isinstance(space, spaces.Dict):
        for key, inner in space.spaces.items():
            yield from leaves(inner, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, inner in enumerate(space.spaces):
            yield from leaves(inner, (*path, index))
    elif isinstance(space, _SIMPLE):
        yield Leaf(path, space)
    else:
        raise AgentError(
            f"The environment has a {plain(type(space).__name__)} space, for which ML-Agents has no counterpart. "
            "Wrap it so that it uses Box, Discrete, MultiDiscrete and MultiBinary, alone or in a Dict or Tuple.",
            "environment-mismatch",
        )


def assemble(space: Any, values: Iterator[Any]) -> Any:
    """A value of `space`, from one value for each of its leaves."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(inner, values) for key, inner in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(inner, values) for inner in space.spaces)
    return next(values)
