"""The constant outputs through which a model describes itself."""

from __future__ import annotations

from collections.abc import Iterator

from ...unity import contract
from ..faults import ALL, BARRACUDA, SENTIS, SENTIS_1_2, SENTIS_FROM_2_1, Fault, may, will
from ..model_view.ports import Ports, at_output

_NULL = will("a NullReferenceException or a UnityAgentsException is thrown before the first decision.")
_NO_ACTIONS = will("the agent gets no actions of this kind, or ML-Agents throws a NullReferenceException.")
_REFUSED = will("ML-Agents refuses the model with a UnityAgentsException.")
_CAST = will("ML-Agents throws an InvalidCastException. So does the Inspector.")
_PASSED_ON = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze")


def _required(ports: Ports) -> list[str]:
    names = [contract.VERSION_NUMBER, contract.MEMORY_SIZE]
    if ports.one_action:
        return [*names, contract.OLD_ACTION_SHAPE, contract.OLD_IS_CONTINUOUS]
    kinds = {contract.CONTINUOUS: contract.CONTINUOUS_SHAPE, contract.DISCRETE: contract.DISCRETE_SHAPE}
    return names + [size for action, size in kinds.items() if action in ports.outputs]


def missing(ports: Ports) -> Iterator[Fault]:
    for name in _required(ports):
        if name in ports.outputs:
            continue
        what = "ML-Agents needs this constant, and the model does not have it."
        if ports.graph.has(name):
            what = "this constant is in the file, but ML-Agents finds only those that are listed as outputs."
        effect = _NO_ACTIONS if name in (contract.CONTINUOUS_SHAPE, contract.DISCRETE_SHAPE) else _NULL
        lenient = SENTIS_FROM_2_1 if name == contract.MEMORY_SIZE and ports.wrapped else frozenset()
        yield Fault("constant-missing", ALL - lenient, effect, what, at_output(name))
        runs = may("the Inspector warns, and the model runs with no memory.")
        yield Fault("constant-missing", lenient, runs, what, at_output(name))


def computed(ports: Ports) -> Iterator[Fault]:
    """Barracuda reads constants out of the file, Sentis 1.2 after folding, and later engines from a run."""
    graph = ports.graph
    plain = graph.spread(graph.stored, lambda node: node.op in _PASSED_ON and graph.is_constant(node.output))
    worked_out = graph.spread(node.output for node in graph.nodes if node.op not in (*_PASSED_ON, "Constant"))
    for name in _required(ports):
        actual = ports.outputs.get(name)
        if actual is not None and (actual not in plain or actual in worked_out):
            engines = BARRACUDA if graph.is_constant(actual) else BARRACUDA | SENTIS_1_2
            what = "a node computes it, but the engine finds only constants that are stored in the file."
            yield Fault("constant-computed", engines, _NULL, what, at_output(name))


def types(ports: Ports) -> Iterator[Fault]:
    for name in contract.CONSTANTS:
        if ports.graph.is_float(ports.outputs.get(name, "")) is False:
            yield Fault("constant-type", SENTIS, _CAST, "it holds integers, and must be float32.", at_output(name))
    if ports.one_action:
        for name in (contract.OLD_IS_CONTINUOUS, contract.OLD_ACTION_SHAPE):
            if ports.graph.is_float(ports.outputs.get(name, "")):
                what = "it holds floats, but in a model from ML-Agents 1.x these releases read it as an integer."
                yield Fault("constant-type", SENTIS, _CAST, what, at_output(name), "{inspect}")


def version(ports: Ports) -> Iterator[Fault]:
    place = at_output(contract.VERSION_NUMBER)
    if ports.version not in (None, contract.OLD_VERSION, contract.VERSION):
        what = f"it is {ports.version}. ML-Agents plays version 3, and version 2 with the old input names."
        yield Fault("version", ALL, _REFUSED, what, place)
    elif ports.is_old and (ports.number(contract.MEMORY_SIZE) or 0) > 0:
        what = f"it is {contract.OLD_VERSION}, and a model of that version (ML-Agents 1.x) cannot have memory."
        fix = "Export the model again with mlagents 0.26 or later, or adapt it. {inspect}"
        yield Fault("version", ALL, _REFUSED, what, place, fix)


RULES = (missing, computed, types, version)
