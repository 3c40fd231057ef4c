"""The spec of a model that is already in ML-Agents' form, or nearly. There, names are a contract and can be trusted."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..errors import ModelError
from ..graph.model import Model
from ..graph.pruning import extract
from ..graph.runtime import RunError, Session
from ..report import Finding
from ..spec.model import Continuous, Discrete, Selection, Spec
from ..unity import contract
from .repair_inputs import NamedInputs, bare_name

_OLD_ACTION, _OLD_SWITCH = "action", "is_continuous_control"  # version 2 has one output for either kind of action
BOOKKEEPING = (
    contract.VERSION_NUMBER, contract.MEMORY_SIZE, contract.CONTINUOUS_SHAPE, contract.DISCRETE_SHAPE,
    _OLD_SWITCH, "action_output_shape",
)  # fmt: skip
_ACTIONS = (contract.CONTINUOUS, contract.GREEDY_CONTINUOUS, contract.DISCRETE, contract.GREEDY_DISCRETE)


@dataclass(frozen=True)
class Declared:
    """What an ML-Agents model says of its actions. Hand-written constants may be wrong, so the graph comes first."""

    continuous: int | None = None
    branches: tuple[int, ...] | None = None
    greedy_discrete: tuple[Selection, ...] = ()

    def disagreements(self, spec: Spec) -> list[Finding]:
        sizes = [
            (contract.CONTINUOUS_SHAPE, self.continuous, spec.agent.continuous),
            (contract.DISCRETE_SHAPE, list(self.branches or ()), list(spec.agent.branches or ())),
        ]
        return [
            Finding("warning", "constant-corrected", f"The model's {name} was {said}, and is now {found}, as it acts.")
            for name, said, found in sizes
            if said and found and said != found
        ]


def is_ours(model: Model) -> bool:
    return model.proto.producer_name == contract.PRODUCER and contract.FORMAT_KEY in model.metadata


def with_contract(spec: Spec, model: Model, findings: list[Finding]) -> tuple[Spec, Declared]:
    """`spec` with what the model's names say."""
    outputs = _Outputs(model)
    is_wrapped = bool(outputs.named(contract.VERSION_NUMBER, *_ACTIONS))
    if not is_wrapped and contract.sensor_name(0) not in (bare_name(port.name) for port in model.inputs):
        return spec, Declared()
    if is_ours(model) and model.metadata[contract.FORMAT_KEY] != str(contract.FORMAT):
        raise ModelError("This model was adapted by a later release of mlagents_bridge. Upgrade the package.")
    spec = NamedInputs(model, is_wrapped, is_ours(model), findings).complete(spec)
    if outputs.constant(contract.VERSION_NUMBER) == (2,) and not outputs.named(*_ACTIONS):
        return _with_old_action(spec, outputs), Declared()
    return _with_actions(spec, outputs)


class _Outputs:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._names = {bare_name(port.name): port.name for port in model.outputs}

    def named(self, *names: str) -> tuple[Selection, ...]:
        return tuple(Selection(self._names[name]) for name in names if name in self._names)

    def constant(self, name: str) -> tuple[int, ...] | None:
        """The value of a constant output, however it was written."""
        if name not in self._names:
            return None
        try:
            (value,) = Session(extract(self._model, [self._names[name]])).run({}).values()
        except RunError:
            return None
        if not (isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and np.isfinite(value).all()):
            return None
        return tuple(int(number) for number in value.ravel())


def _with_actions(spec: Spec, outputs: _Outputs) -> tuple[Spec, Declared]:
    """A size of 0 means that the output of that kind is only there for show."""
    size, branches = outputs.constant(contract.CONTINUOUS_SHAPE), outputs.constant(contract.DISCRETE_SHAPE)
    declared = Declared(
        size[0] if size and len(size) == 1 and size[0] > 0 else None,
        branches if branches and min(branches) > 0 else None,
    )
    continuous = outputs.named(contract.CONTINUOUS, contract.GREEDY_CONTINUOUS) if size != (0,) else ()
    discrete = outputs.named(contract.DISCRETE, contract.GREEDY_DISCRETE) if branches != (0,) else ()
    if continuous and not (spec.continuous and spec.continuous.outputs):
        head = replace(spec.continuous or Continuous(), outputs=continuous[:1], deterministic=continuous[1:])
        spec = replace(spec, continuous=head)
    if discrete and not (spec.discrete and spec.discrete.outputs):
        spec = replace(spec, discrete=replace(spec.discrete or Discrete(), outputs=discrete[:1]))
        declared = replace(declared, greedy_discrete=discrete[1:])
    return spec, declared


def _with_old_action(spec: Spec, outputs: _Outputs) -> Spec:
    action = outputs.named(_OLD_ACTION)
    if not action or any(head and head.outputs for head in (spec.continuous, spec.discrete)):
        return spec
    if outputs.constant(_OLD_SWITCH) == (1,):
        return replace(spec, continuous=replace(spec.continuous or Continuous(), outputs=action))
    # The output holds log-probabilities, which Unity sampled from.
    head = replace(spec.discrete or Discrete(), outputs=action, kind="logits")
    return replace(spec, discrete=head, sample=spec.sample is not False)
