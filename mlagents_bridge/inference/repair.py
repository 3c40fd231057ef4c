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
from .traced_policy import Survey

_OLD_ACTION, _OLD_SWITCH = "action", "is_continuous_control"  # version 2 has one output for either kind of action
BOOKKEEPING = (
    contract.VERSION_NUMBER, contract.MEMORY_SIZE, contract.CONTINUOUS_SHAPE, contract.DISCRETE_SHAPE,
    _OLD_SWITCH, "action_output_shape",
)  # fmt: skip
_PLACE = "the model"
_ACTIONS = (contract.CONTINUOUS, contract.GREEDY_CONTINUOUS, contract.DISCRETE, contract.GREEDY_DISCRETE)


@dataclass(frozen=True)
class Declared:
    """What an ML-Agents model says of its actions. Hand-written constants may be wrong, so the graph comes first."""

    continuous: int | None = None
    branches: tuple[int, ...] | None = None
    greedy_discrete: tuple[Selection, ...] = ()
    unity_samples: bool = False  # version 2 gives log-probabilities, and leaves the draw to Unity

    def with_sizes(self, spec: Spec) -> Spec:
        """For a model that has ML-Agents' constants, but other names for its actions."""
        agent = spec.agent
        if agent.continuous is not None or agent.branches is not None:
            return spec
        return replace(spec, agent=replace(agent, continuous=self.continuous, branches=self.branches))

    def with_scores(self, spec: Spec, survey: Survey) -> Spec:
        """For a model whose discrete output holds scores, where ML-Agents' own holds indices."""
        head = spec.discrete
        if not head or all(survey.part(part).branches for part in head.outputs):
            return spec
        if not self.unity_samples:
            return replace(spec, agent=replace(spec.agent, branches=spec.agent.branches or self.branches))
        # `sample` covers both kinds of action, and a continuous one without noise has nothing to sample.
        means = spec.continuous.outputs if spec.continuous else ()
        can_sample = all(survey.part(part).is_random for part in means)
        sample = can_sample if spec.sample is None else spec.sample
        return replace(spec, discrete=replace(head, kind=head.kind or "logits"), sample=sample)

    def disagreements(self, spec: Spec) -> list[Finding]:
        sizes = [
            (contract.CONTINUOUS_SHAPE, self.continuous, spec.agent.continuous),
            (contract.DISCRETE_SHAPE, list(self.branches or ()), list(spec.agent.branches or ())),
        ]
        return [
            Finding("warning", "constant-corrected", f"The model's {name} says {said}, but its actions are {found}.")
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
    return _with_actions(spec, outputs)


class _Outputs:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._names = {bare_name(port.name): port.name for port in model.outputs}

    def named(self, *names: str) -> tuple[Selection, ...]:
        return tuple(Selection(self._names[name], place=_PLACE) for name in names if name in self._names)

    def indices(self, *names: str) -> tuple[Selection, ...]:
        """Wrappers copy an index with Max(x, x), since Sentis 2.1 refuses two outputs that are one tensor."""
        copies = {
            node.output[0]: node.input[0]
            for node in self._model.proto.graph.node
            if node.op_type in ("Max", "Min") and len(set(node.input)) == 1
        }
        return tuple(replace(part, name=copies.get(part.name, part.name)) for part in self.named(*names))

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
    size, branches = outputs.constant(contract.CONTINUOUS_SHAPE), outputs.constant(contract.DISCRETE_SHAPE)
    # A size of 0 means that the output of that kind is only there for show.
    continuous = outputs.named(contract.CONTINUOUS, contract.GREEDY_CONTINUOUS) if size != (0,) else ()
    discrete = outputs.indices(contract.DISCRETE, contract.GREEDY_DISCRETE) if branches != (0,) else ()
    is_old = outputs.constant(contract.VERSION_NUMBER) == (2,)
    if is_old and not continuous and not discrete:
        action = outputs.named(_OLD_ACTION)
        continuous, discrete = (action, ()) if outputs.constant(_OLD_SWITCH) == (1,) else ((), action)
    declared = Declared(
        size[0] if size and len(size) == 1 and size[0] > 0 else None,
        branches if branches and min(branches) > 0 and not is_old else None,  # version 2 gives only their sum
    )
    if continuous and not (spec.continuous and spec.continuous.outputs):
        head = replace(
            spec.continuous or Continuous(place=_PLACE), outputs=continuous[:1], deterministic=continuous[1:]
        )
        spec = replace(spec, continuous=head)
    if discrete and (spec.discrete.outputs if spec.discrete else ()) in ((), discrete[:1]):
        spec = replace(spec, discrete=replace(spec.discrete or Discrete(place=_PLACE), outputs=discrete[:1]))
        declared = replace(declared, greedy_discrete=discrete[1:], unity_samples=is_old)
    return spec, declared
