"""From a spec that leaves things out to a plan that does not."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable
from dataclasses import replace

from ..errors import CompileError, LimitError, ModelError, SpecError
from ..graph.loading import nan_weights
from ..graph.model import Port
from ..graph.pruning import extract
from ..graph.work import check_observed
from ..report import Finding, Progress
from ..sources.source import Source
from ..spec.model import Spec
from ..spec.plan import Plan, action_outputs
from ..text import listed
from ..unity import contract
from .actions import choose_actions
from .bindings import bind, refuse_untold_size
from .critic import doubt_critic, refuse_frozen_action
from .fitting import check_inputs, with_known_names
from .from_source import with_source
from .heads import complete_heads, with_spread
from .inputs import InputFinder, refuse_untold_rows
from .memory import find_memory, forgetful_layers, live_memory
from .one_hot import past_one_hots
from .open_choices import MOST_SHOWN, OpenChoiceError
from .outputs import Output
from .repair import layout_of, with_contract
from .roles import Role, find_roles
from .traced_policy import TracedPolicy

Stage = Callable[["Resolver"], None]

_CONSTANTS = (*contract.CONSTANTS, *contract.OLD_CONSTANTS)


class Resolver:
    """Each stage fills in more of `spec`. `inspect` runs them one by one, and goes on past an open choice."""

    def __init__(self, source: Source, spec: Spec, progress: Progress | None = None) -> None:
        self.model = model = source.model
        self.findings: list[Finding] = []
        self.given = with_source(spec, source, self.findings)  # all that is known without looking into the graph
        layout = layout_of(model)
        self.spec, self._declared = with_contract(with_known_names(self.given, model), model, layout, self.findings)
        self.bindings, self.rows = bind(model, self.spec)
        self.traced = TracedPolicy(model, self.spec, self.bindings, self.rows, progress)
        self.output_names = [actual for name, actual in layout.outputs.items() if name not in _CONSTANTS]
        self.evidence: dict[str, str] = {}  # for each input that was found to be memory
        self.roles: list[Role] = []
        self.needed: set[str] = set()  # the inputs that the actions depend on

    def resolve(self) -> Plan:
        for stage in STAGES:
            self.run(stage)
        spec, agent = self.spec, self.spec.agent
        check_observed(agent.sensors or (), "The agent's sensors")
        plan = Plan(
            sensors=agent.sensors or (),
            continuous=agent.continuous or 0,
            branches=agent.branches or (),
            inputs=spec.inputs,
            memory=spec.memory,
            episode_start=spec.episode_start,
            sample=spec.sample,
            continuous_head=spec.continuous,
            discrete_head=spec.discrete,
            greedy_discrete=self._declared.greedy_discrete,
            raw_actions=self._raw_actions(),
            bindings=self.bindings,
            rows=self.rows,
        )
        used = extract(self.model, plan.outputs())
        if names := nan_weights(used):
            problem = f"The weights {listed(names)} hold NaN, so training diverged before this file was saved."
            raise ModelError(problem, "nan-weights", fix="Export an earlier checkpoint.")
        bindings = {port.name: self.bindings[port.name] for port in used.inputs}
        return replace(plan, bindings=bindings)

    def run(self, stage: Stage) -> None:
        """One stage. A question that it raises offers only answers that lead on."""
        try:
            stage(self)
        except OpenChoiceError as choice:
            raise self._with_workable_interpretations(choice) from None
        except CompileError:
            for name in self.bindings if self.spec.agent.sensors is None else ():
                refuse_untold_size(self.model, name)  # the likelier cause, since an unknown size was traced as 1
            raise

    def _with_workable_interpretations(self, choice: OpenChoiceError) -> SpecError | CompileError:
        """If no answer works, the fault lies elsewhere, and that is the thing to say."""
        workable, failures = [], []
        for interpretation in choice.interpretations:
            if failure := self._failure_with(interpretation.spec):
                failures.append(failure)
            else:
                workable.append(interpretation)
            if len(workable) > MOST_SHOWN:
                break
        return OpenChoiceError(choice.question, workable) if workable else failures[0]

    def _failure_with(self, spec: Spec) -> SpecError | CompileError | None:
        trial = copy.copy(self)  # it shares the traced, so nothing is traced again
        trial.spec, trial.findings, trial.evidence = spec, [], {}
        try:
            for stage in STAGES:
                stage(trial)
        except OpenChoiceError:
            return None
        except (SpecError, CompileError) as failure:
            return failure
        return None

    def find_memory(self) -> None:
        unwired = [name for name in self.bindings if name not in self.spec.inputs and name not in self.spec.memory]
        if len(unwired) > (0 if self.spec.inputs else 1):
            for spec, name, evidence in find_memory(self.traced, self.spec, self._all_outputs()):
                self.spec, self.evidence[name] = spec, evidence
            memory = self.spec.memory
            self.spec = replace(self.spec, memory={name: memory[name] for name in self.bindings if name in memory})

    def find_roles(self) -> None:
        outputs = self._all_outputs()
        states = [output for output in outputs if output.selection in self.spec.memory.values()]
        others = [output for output in outputs if output not in states]
        # The spec may name an action as memory too, which is then the policy's record of its previous action.
        own = [
            state
            for state in states
            if not others or (state.width == self.spec.agent.continuous and not any(x.weighs(state) for x in others))
        ]
        inferred = {self.spec.memory[name] for name in self.evidence if name in self.spec.memory}
        self.roles = find_roles(self.traced, [*others, *(state for state in own if state.selection not in inferred)])

    def find_actions(self) -> None:
        _refuse_missing_kind(self.spec)
        refuse_untold_rows(self.traced, self.spec, self.output_names)
        is_named = _names_every_action(self.spec)
        if not is_named or (self.spec.sample and self.spec.continuous):
            self.find_roles()
        elif self._raw_actions() == 1:  # it may be the critic's value
            with contextlib.suppress(LimitError):  # an output that nobody asked for must not stop the work
                self.find_roles()
        if not is_named:
            self._refuse_hidden_actions()
            refuse_frozen_action(self.spec, self.traced, self.roles)
            self.spec = choose_actions(self._declared.with_sizes(self.spec), self.roles, self.findings)
        self.traced.require(self._action_outputs())
        self.findings += doubt_critic(self.spec, self.traced, self.roles)
        spec = self._declared.with_scores(past_one_hots(self.spec, self.traced, self.findings), self.traced)
        spec = with_spread(spec, self.traced, self.roles, self.findings)
        self.spec = complete_heads(spec, self.traced, self.findings)
        self.findings += self._declared.disagreements(self.spec)

    def find_inputs(self) -> None:
        actions = self.traced.look_at(self._action_outputs())
        used = actions or [role.output for role in self.roles if role.kind != "dummy"]  # the actions are still open
        self.needed = {name for output in used for name in output.inputs}
        self.spec = replace(self.spec, memory=live_memory(self.traced, self.spec.memory, self.needed))
        used = [*used, *(self.traced.part(part) for part in self.spec.memory.values())]
        self.spec = InputFinder(self.traced, used, self._loose_outputs(used), self.findings).complete(self.spec)
        self.findings += forgetful_layers(self.traced, used)
        if actions:
            raw = replace(self.spec.agent, continuous=self._raw_actions())  # what previous_action holds
            check_inputs(replace(self.spec, agent=raw), self.bindings, self.findings)

    def _action_outputs(self) -> list[str]:
        return action_outputs(self.spec.continuous, self.spec.discrete, self._declared.greedy_discrete)

    def _raw_actions(self) -> int:
        return sum(self.traced.part(part).width for part in self.spec.continuous.outputs) if self.spec.continuous else 0

    def _all_outputs(self) -> list[Output]:
        return self.traced.look_at(self.output_names)

    def _loose_outputs(self, used: list[Output]) -> list[Output]:
        """Outputs that nothing uses and nothing explains. They are traced only if an input might need one."""
        if self.needed <= {*self.spec.inputs, *self.spec.memory} or len(self.needed) == 1:
            return []
        self.find_roles()
        unexplained = [role for role in self.roles if role.kind in ("linear", "action", "dummy")]
        loose = [role.output for role in unexplained if not role.is_gaussian and role.output not in used]
        return [output for output in loose if not any(output.reads(x) or x.same_as(output.greedy) for x in used)]

    def _refuse_hidden_actions(self) -> None:
        """An output that cannot be compiled might be the action, unless it is one number beside a likelier one."""
        seen = {output.name for output in self._all_outputs()}
        hidden = [port for port in self.model.outputs if port.name in self.output_names and port.name not in seen]
        has_likely = any(role.kind in ("action", "indices") or role.output.width > 1 for role in self.roles)
        if not (has_likely and all(_is_one_number(port, self.rows) for port in hidden)):
            self.traced.require([port.name for port in hidden])


STAGES: tuple[Stage, ...] = (Resolver.find_memory, Resolver.find_actions, Resolver.find_inputs)


def _names_every_action(spec: Spec) -> bool:
    heads = [(spec.continuous, spec.agent.continuous), (spec.discrete, spec.agent.branches)]
    return any(head for head, _ in heads) and all(head.outputs if head else not size for head, size in heads)


def _refuse_missing_kind(spec: Spec) -> None:
    agent = spec.agent
    for head, size, kind in (
        (spec.continuous, agent.continuous, "continuous"),
        (spec.discrete, agent.branches, "discrete"),
    ):
        if head and size is not None and not size:
            problem = f"the agent has no {kind} actions, but the policy or its spec has some."
            if agent.branches:
                problem += f" The agent has the discrete branches {list(agent.branches)}."
            fix = "Correct the agent, or use the policy and the spec that were made for it."
            raise SpecError(problem, "action-size", place=agent.place, fix=fix)


def _is_one_number(port: Port, rows: int) -> bool:
    if port.shape is None or port.dtype is None or port.dtype.kind != "f":
        return False
    return set(port.shape[1:]) <= {1} and port.shape[:1] in ((), (None,), (1,), (rows,))
