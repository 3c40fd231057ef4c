"""The layout of the model under check, with its graph and the agent that it is for."""

from __future__ import annotations

from ...spec.model import Agent
from ...text import quoted
from ...unity.layout import Layout
from .graph import Graph


class Ports(Layout):
    def __init__(self, graph: Graph, agent: Agent) -> None:
        super().__init__(graph.inputs, filter(graph.has, graph.outputs), graph.numbers)
        self.graph, self.agent = graph, agent
        self.metadata = {entry.key: entry.value for entry in graph.proto.metadata_props}

    def declared(self, name: str) -> tuple[int | None, ...] | None:
        return self.graph.inputs[self.inputs[name]].shape if name in self.inputs else None

    @property
    def buffers(self) -> list[str]:
        """The inputs that are shaped for a buffer sensor of several rows and columns."""
        shapes = {name: self.declared(name) or () for name in self.sensors.values()}
        return [name for name, shape in shapes.items() if len(shape) == 3 and 1 not in shape[1:]]


def at_input(name: str) -> str:
    return f"Input {quoted(name)}"


def at_output(name: str) -> str:
    return f"Output {quoted(name)}"


def shown(shape: tuple[int | None, ...]) -> str:
    """A shape without its batch axis, as in "[3, 84, 84]"."""
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"
