"""From a spec that leaves things out to a plan that does not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..errors import ModelError, SpecError
from ..graph.files import nan_weights
from ..graph.model import Model
from ..graph.pruning import extract
from ..report import Finding, Progress
from ..spec.model import Selection, Spec
from ..spec.plan import Plan
from ..text import quoted
from ..unity import contract
from .actions import choose_actions
from .bindings import bind
from .heads import complete_heads
from .inputs import check_inputs, complete_inputs
from .memory import find_memory, live_memory
from .names import with_known_names
from .readings import listed
from .repair import with_contract
from .roles import Role, find_roles
from .survey import Output, Survey

_BOOKKEEPING = (
    contract.VERSION_NUMBER, contract.MEMORY_SIZE, contract.CONTINUOUS_SHAPE, contract.DISCRETE_SHAPE,
    "is_continuous_control", "action_output_shape",
)  # fmt: skip


class Resolver:
    """Each stage fills in more of `spec`. `inspect` runs them one by one, and goes on past an open choice."""

    def __init__(self, model: Model, spec: Spec, progress: Progress | None = None) -> None:
        self.model = model
        self.findings: list[Finding] = []
        self.spec, self._greedy_discrete = with_contract(with_known_names(spec, model), model, self.findings)
        self.given_sensors = self.spec.agent.sensors
        self.bindings, self.rows = bind(model, self.spec)
        self.survey = Survey(model, self.spec, self.bindings, self.rows, progress)
        self.output_names = [port.name for port in model.outputs if port.name not in _BOOKKEEPING]
        self.evidence: dict[str, str] = {}  # for each input that was found to be memory
        self.roles: list[Role] = []
        self.needed: set[str] = set()

    def resolve(self) -> Plan:
        self.find_memory()
        self.find_actions()
        self.find_inputs()
        raw = sum(self.survey.part(part).width for part in self.spec.continuous.outputs) if self.spec.continuous else 0
        plan = replace(self._plan(), raw_actions=raw)
        check_inputs(replace(self.spec, agent=replace(self.spec.agent, continuous=raw)), self.bindings)
        used = extract(self.model, plan.outputs())
        if names := nan_weights(used):
            raise ModelError(
                f"The weights {listed(names)} hold NaN, so training diverged before this file was saved. "
                "Export an earlier checkpoint.",
                "nan-weights",
            )
        return replace(plan, bindings={port.name: self.bindings[port.name] for port in used.inputs})

    def _plan(self) -> Plan:
        return Plan(self.spec, self.bindings, self.rows, greedy_discrete=self._greedy_discrete)

    def _all_outputs(self) -> list[Output]:
        return self.survey.look_at(self.output_names)

    def find_memory(self) -> None:
        unfed = [name for name in self.bindings if name not in self.spec.inputs and name not in self.spec.memory]
        if len(unfed) > (0 if self.spec.inputs else 1):
            found = find_memory(self.survey, self.spec, self._all_outputs())
            self.evidence = {name: evidence for name, (_, evidence) in found.items()}
            memory = {**self.spec.memory, **{name: part for name, (part, _) in found.items()}}
            self.spec = replace(self.spec, memory={name: memory[name] for name in self.bindings if name in memory})

    def find_roles(self) -> None:
        memory = {part.name for part in self.spec.memory.values() if part.whole}
        outputs = self._all_outputs()
        others = [output for output in outputs if output.name not in memory]
        # An action may be its own memory, as the policy's record of the previous action.
        own = [
            o
            for o in outputs
            if o.name in memory and o.width == self.spec.agent.continuous and o.endings <= {"Gemm", "Tanh", "Clip"}
        ]
        self.roles = find_roles(self.survey, [*others, *own])

    def find_actions(self) -> None:
        spec, agent = self.spec, self.spec.agent
        for head, size, kind in (
            (spec.continuous, agent.continuous, "continuous"),
            (spec.discrete, agent.branches, "discrete"),
        ):
            if head and size is not None and not size:
                raise SpecError(
                    f"{head.place}: the spec has {kind} actions, and the agent ({agent.place}) has none. Correct one."
                )
        heads = [(spec.continuous, agent.continuous), (spec.discrete, agent.branches)]
        is_named = any(head for head, _ in heads) and all(head.outputs if head else not size for head, size in heads)
        if not is_named or (spec.sample and spec.continuous):
            self.find_roles()
        if not is_named:
            self._refuse_hidden_actions()
            self.spec = choose_actions(spec, self.roles)
            self._say_what_was_chosen(spec)
        self.survey.require(self._plan().action_outputs())
        self.spec = complete_heads(self.spec, self.survey, self.roles, self.findings)

    def _refuse_hidden_actions(self) -> None:
        """An output that cannot be compiled might be the action, unless it is one number beside a likelier one."""
        seen = {output.name for output in self._all_outputs()}
        likely = any(role.kind in ("action", "indices") or role.output.width > 1 for role in self.roles)
        for port in self.model.outputs:
            is_number = (
                port.shape is not None
                and set(port.shape[1:]) <= {1}
                and port.shape[:1] in ((), (None,), (1,), (self.rows,))
            )
            if (
                port.name in self.output_names
                and port.name not in seen
                and not (likely and is_number and port.dtype and port.dtype.kind == "f")
            ):
                self.survey.require([name for name in self.output_names if name not in seen])

    def _say_what_was_chosen(self, before: Spec) -> None:
        roles = {role.output.name: role for role in self.roles}
        for head, old in ((self.spec.continuous, before.continuous), (self.spec.discrete, before.discrete)):
            parts: Sequence[Selection] = head.outputs if head and not (old and old.outputs) else ()
            for part in parts:
                if not part.whole:
                    message = (
                        f"{quoted(part.name)} is twice as wide as the actions, and is taken as means, then log-stds."
                    )
                    self.findings.append(Finding("warning", "assumed-halves", message + " If it is not, give `from`."))
            if len(parts) > 1 and len({roles[part.name].output.width for part in parts}) < len(parts):
                message = f"{listed(map(str, parts))} are taken as the branches in this order. If not, give `from`."
                self.findings.append(Finding("warning", "assumed-branch-order", message))
        chosen = set(self._plan().action_outputs())
        for name, role in roles.items():
            if role.by_name:
                message = f"{quoted(name)} is taken as a {role.kind}: it is {role.evidence}."
                message += " If it is the action, give `from`."
                self.findings.append(Finding("warning", "chosen-by-name", message))
            elif role.kind == "indices" and name not in chosen and not self.spec.discrete:
                message = f"{quoted(name)} holds discrete actions, which the spec leaves out."
                message += " For both kinds, use hybrid.yaml."
                self.findings.append(Finding("warning", "dropped-actions", message))

    def find_inputs(self) -> None:
        outputs = self.survey.look_at(self._plan().action_outputs())
        outputs = outputs or [role.output for role in self.roles if role.kind != "dummy"]  # the actions are still open
        self.needed = {name for output in outputs for name in output.inputs}
        self.spec = replace(self.spec, memory=live_memory(self.survey, self.spec.memory, self.needed))
        outputs = [*outputs, *(self.survey.part(part) for part in self.spec.memory.values())]
        self.spec = complete_inputs(self.spec, self.survey, self.needed, outputs, self.findings)
