"""A model's inputs, outputs and constants, under the names that ML-Agents looks for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from . import contract


class Layout:
    """What a model declares to ML-Agents. Nothing here assumes that the model is a valid one.

    `inputs` and `outputs` map each name to its spelling in the graph, where tf2onnx adds a ":0" that most engines cut
    off. `read` gives the values of a constant output by that spelling, or None if it is not a constant.
    """

    def __init__(
        self, inputs: Iterable[str], outputs: Iterable[str], read: Callable[[str], Sequence[float] | None]
    ) -> None:
        self.inputs = {name.removesuffix(":0"): name for name in inputs}
        self.outputs = {name.removesuffix(":0"): name for name in outputs}
        self._read = read
        self.sensors = _numbered(self.inputs, contract.sensor_index)
        self.old_images = _numbered(self.inputs, contract.old_image_index)
        self.has_old_inputs = bool(self.old_images) or contract.OLD_VECTOR in self.inputs

    def numbers(self, output: str) -> tuple[int, ...] | None:
        """A constant output, cut to whole numbers as ML-Agents cuts it."""
        values = self._read(self.outputs[output]) if output in self.outputs else None
        return tuple(int(value) if math.isfinite(value) else -1 for value in values) if values else None

    def number(self, output: str) -> int | None:
        return (self.numbers(output) or (None,))[0]

    def sizes(self, output: str) -> tuple[int, ...]:
        """The sizes in a constant output. A size of 0 stands for something that the model does not have."""
        return tuple(size for size in self.numbers(output) or () if size > 0)

    @cached_property
    def version(self) -> int | None:
        return self.number(contract.VERSION_NUMBER)

    @property
    def is_old(self) -> bool:
        return self.version == contract.OLD_VERSION

    @property
    def one_action(self) -> bool:
        """Before hybrid actions there was one output for either kind. It is read only if the newer ones are absent."""
        marks = (contract.VERSION_NUMBER, *contract.OLD_CONSTANTS)
        return (
            self.has_output(contract.OLD_ACTION) and self.has_output(*marks) and not self.has_output(*contract.ACTIONS)
        )

    @property
    def wrapped(self) -> bool:
        """Whether someone has tried to give this model ML-Agents' form."""
        return self.one_action or self.has_output(*contract.ACTIONS)

    @property
    def played(self) -> list[str]:
        """The outputs that ML-Agents reads at a decision."""
        names = (contract.OLD_ACTION,) if self.one_action else contract.ACTIONS
        return [name for name in (*names, contract.RECURRENT_OUT) if name in self.outputs]

    @property
    def chooses(self) -> bool:
        """Whether the model has discrete actions."""
        return self.number(contract.OLD_IS_CONTINUOUS) == 0 if self.one_action else contract.DISCRETE in self.outputs

    @property
    def branches(self) -> tuple[int, ...] | None:
        """The branch sizes that the model states. Version 2 may state only their sum."""
        return self.numbers(contract.OLD_ACTION_SHAPE if self.one_action and self.chooses else contract.DISCRETE_SHAPE)

    def has_output(self, *names: str) -> bool:
        return any(name in self.outputs for name in names)

    def action_sizes(self) -> tuple[int, tuple[int, ...]]:
        """The number of continuous actions and the sizes of the branches, as the constants of either version say."""
        continuous, branches = sum(self.sizes(contract.CONTINUOUS_SHAPE)[:1]), self.sizes(contract.DISCRETE_SHAPE)
        if continuous or branches:
            return continuous, branches
        total = self.sizes(contract.OLD_ACTION_SHAPE)[:1]
        return (sum(total), ()) if self.number(contract.OLD_IS_CONTINUOUS) else (0, total)

    def missing_sensor(self) -> str | None:
        """The first gap in obs_0, obs_1 and so on."""
        gaps = (index for index in range(max(len(self.sensors), 1)) if index not in self.sensors)
        return next(map(contract.sensor_name, gaps), None)


def _numbered(names: Iterable[str], number_of: Callable[[str], int | None]) -> dict[int, str]:
    return {number: name for name in names if (number := number_of(name)) is not None}
