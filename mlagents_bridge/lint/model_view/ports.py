"""A model's inputs, outputs and constants under the names that ML-Agents looks for, with the agent that it is for."""

from __future__ import annotations

import math

from ...spec.model import Agent
from ...text import quoted
from ...unity import contract
from .graph import Graph

# The layout of ML-Agents 1.x, which is version 2 and still plays.
OLD_VERSION = 2
OLD_VECTOR, OLD_IMAGE = "vector_observation", "visual_observation_"
OLD_ACTION, OLD_ACTION_SHAPE, OLD_IS_CONTINUOUS = "action", "action_output_shape", "is_continuous_control"

ACTIONS = (contract.CONTINUOUS, contract.GREEDY_CONTINUOUS, contract.DISCRETE, contract.GREEDY_DISCRETE)
CONSTANTS = (contract.VERSION_NUMBER, contract.MEMORY_SIZE, contract.CONTINUOUS_SHAPE, contract.DISCRETE_SHAPE)


class Ports:
    """`inputs` and `outputs` map each name, less the ":0" that most engines cut off, to its name in the graph."""

    def __init__(self, graph: Graph, agent: Agent) -> None:
        self.graph, self.agent = graph, agent
        self.inputs = {name.removesuffix(":0"): name for name in graph.inputs}
        self.outputs = {name.removesuffix(":0"): name for name in graph.outputs if graph.has(name)}
        self.metadata = {entry.key: entry.value for entry in graph.proto.metadata_props}
        self.version = self.number(contract.VERSION_NUMBER)
        self.is_old = self.version == OLD_VERSION
        # Before hybrid actions there was one output for either kind. It is read only if the newer ones are absent.
        self.one_action = (
            not self.outputs.keys() & set(ACTIONS)
            and OLD_ACTION in self.outputs
            and bool(self.outputs.keys() & {contract.VERSION_NUMBER, OLD_ACTION_SHAPE, OLD_IS_CONTINUOUS})
        )

    def numbers(self, output: str) -> tuple[int, ...] | None:
        """A constant output, cut to whole numbers as ML-Agents cuts it."""
        values = self.graph.numbers(self.outputs.get(output, ""))
        return tuple(int(value) if math.isfinite(value) else -1 for value in values) if values else None

    def number(self, output: str) -> int | None:
        return (self.numbers(output) or (None,))[0]

    @property
    def wrapped(self) -> bool:
        """Whether someone has tried to give this model ML-Agents' form."""
        return self.one_action or bool(self.outputs.keys() & set(ACTIONS))

    @property
    def played(self) -> list[str]:
        """The outputs that ML-Agents reads at a decision."""
        names = (OLD_ACTION,) if self.one_action else ACTIONS
        return [name for name in (*names, contract.RECURRENT_OUT) if name in self.outputs]

    @property
    def chooses(self) -> bool:
        """Whether the model has discrete actions."""
        return self.number(OLD_IS_CONTINUOUS) == 0 if self.one_action else contract.DISCRETE in self.outputs

    @property
    def branches(self) -> tuple[int, ...] | None:
        """The branch sizes that the model states. Version 2 may state only their sum."""
        return self.numbers(OLD_ACTION_SHAPE if self.one_action and self.chooses else contract.DISCRETE_SHAPE)

    def declared(self, name: str) -> tuple[int | None, ...] | None:
        return self.graph.inputs[self.inputs[name]].shape if name in self.inputs else None

    @property
    def buffers(self) -> list[str]:
        """The inputs that are shaped for a buffer sensor of several rows and columns."""
        shapes = {name: self.declared(name) or () for name in self.inputs if contract.sensor_index(name) is not None}
        return [name for name, shape in shapes.items() if len(shape) == 3 and 1 not in shape[1:]]


def at_input(name: str) -> str:
    return f"Input {quoted(name)}"


def at_output(name: str) -> str:
    return f"Output {quoted(name)}"


def shown(shape: tuple[int | None, ...]) -> str:
    """A shape without its batch axis, as in "[3, 84, 84]"."""
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"
