"""Decide what feeds each input that the actions need."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..compiler.nodes import LAYERS, in_order
from ..errors import SpecError
from ..report import Finding
from ..spec.model import PREVIOUS_ACTION, Feed, Selection, Spec
from ..spec.shapes import Shape, fits
from ..text import listed, quoted
from ..unity import contract
from .bindings import refuse_untold_size
from .images import InputLayout, appetite
from .memory import has_shape_of, memory_reading
from .outputs import Output
from .pairing import Groups, joined_feed, pair_sensors
from .readings import OpenChoiceError, Reading
from .sensors import solve_sensors
from .switches import as_switch, mask_feed, switch_feeds
from .traced_policy import Survey
from .unfed import UnwiredInputs, sensor_feed, with_feeds


class InputFinder:
    """`used` are the outputs that the agent needs. `loose` are those whose purpose is not known: memory, perhaps."""

    def __init__(
        self, survey: Survey, used: Sequence[Output], loose: Sequence[Output], findings: list[Finding]
    ) -> None:
        self._survey, self._used, self._loose, self._findings = survey, used, loose, findings
        self._needed = {name for output in used for name in output.inputs}

    def complete(self, spec: Spec) -> Spec:
        """`spec` with the sensors, and with a feed for each needed input that is not memory."""
        spec = self._with_switches(spec)
        unfed = UnwiredInputs(self._survey, spec, self._needed)
        self._refuse_doubtful_sensors(spec, unfed)
        wants = {name: appetite(self._survey, name, self._used) for name in unfed.names}
        if spec.agent.sensors is None:
            groups: Groups = {name: (index,) for name, index in unfed.next_sensors().items()}
            sensors = self._sensors_from_inputs(spec, unfed, wants)
        else:
            sensors, groups = spec.agent.sensors, pair_sensors(spec, wants, unfed.free_sensors, self._findings)
        if starved := [name for name, group in groups.items() if not group]:
            raise self._open_input(spec, unfed, starved[0])

        feeds = {**spec.inputs, **{name: self._feed(spec, wants[name], groups[name], sensors) for name in groups}}
        ordered = {name: feeds[name] for name in self._survey.bindings if name in feeds}
        return replace(spec, inputs=ordered, agent=replace(spec.agent, sensors=sensors))

    def _with_switches(self, spec: Spec) -> Spec:
        unfed = UnwiredInputs(self._survey, spec, self._needed)
        spare = filter(unfed.is_spare, unfed.names)
        switches = {name: switch for name in spare if (switch := as_switch(self._survey, name, self._used))}
        return with_feeds(spec, switch_feeds(spec, self._survey, switches, self._findings))

    def _refuse_doubtful_sensors(self, spec: Spec, unfed: UnwiredInputs) -> None:
        for name in unfed.names:
            may_be_other = unfed.is_spare(name) if spec.agent.sensors is None else unfed.is_left_over(name)
            if may_be_other and self._is_unlike_an_observation(spec, name):
                raise self._open_input(spec, unfed, name)

    def _is_unlike_an_observation(self, spec: Spec, name: str) -> bool:
        """It is state, or an output could feed it, or it only acts on what layers or memory have made."""
        survey = self._survey
        if self._is_state(name) or any(has_shape_of(survey, name, output) for output in self._loose):
            return True
        switch, states = as_switch(survey, name, self._used), {survey.node_of(state) for state in spec.memory}
        return switch is not None and any(node.op in LAYERS or node in states for node in in_order(switch.acts_on))

    def _is_state(self, name: str) -> bool:
        return name == contract.RECURRENT_IN or bool(self._survey.last_states(name))

    def _sensors_from_inputs(
        self, spec: Spec, unfed: UnwiredInputs, wants: dict[str, InputLayout]
    ) -> tuple[Shape, ...]:
        known = solve_sensors(spec, {name: appetite(self._survey, name, self._used).shape for name in spec.inputs})
        for name, index in unfed.next_sensors().items():
            refuse_untold_size(self._survey.model, name, rank=len(wants[name].shape))
            known[index], *others = wants[name].sensors()
            if others:
                raise wants[name].open_layout(spec, index)
        count = max([0, *known, *unfed.used_sensors]) + 1
        if missing := [index for index in range(count) if index not in known]:
            raise SpecError(
                f"{spec.place}: the size of obs_{missing[0]} cannot be told from the policy. Give the sensors in the "
                "spec, as in `agent: {sensors: [[3], [8]]}`, or pass --agent with the agent's prefab."
            )
        if count > 1 and any(name != contract.sensor_name(index) for name, index in unfed.next_sensors().items()):
            message = (
                f"{listed(wants)} became sensors in the policy's own order. Unity sorts sensors by name, so check the "
                "order, or pass --agent with the agent's prefab."
            )
            self._findings.append(Finding("warning", "assumed-sensor-order", message))
        return tuple(known[index] for index in range(count))

    def _feed(self, spec: Spec, wants: InputLayout, group: tuple[int, ...], sensors: Sequence[Shape]) -> Feed:
        index = group[0]
        layouts = wants.layouts(sensors[index]) if len(sensors[index]) == 3 else []
        if not layouts and len(sensors[index]) == 3 and fits(sensors[index], wants.shape):
            raise SpecError(
                f"{spec.agent.place}: obs_{index} is {list(sensors[index])}, but a Conv shows that the channels of "
                f"{quoted(wants.name)} are last. A sensor is [channels, height, width]: {list(wants.sensors()[0])}.",
                "sensor-size",
            )
        if not layouts:
            return joined_feed(spec, group)
        if len(layouts) > 1:
            raise wants.open_layout(spec, index)
        self._findings.append(wants.finding(index, sensors[index], layouts[0]))
        return replace(wants.feed(index, layouts[0]), place=spec.agent.place)

    def _open_input(self, spec: Spec, unfed: UnwiredInputs, name: str) -> OpenChoiceError:
        question = f"The actions depend on the input {quoted(name)}, and "
        if self._is_state(name):
            question += "it is memory that no output is seen to carry on. Export the policy with its next state as an "
            question += "output, unless a reading below fits."
        elif spec.agent.sensors is None:
            question += "the graph does not show that it is an observation."
        else:
            question += "no sensor is left for it. If it is an observation, add its sensor to the agent."
        return OpenChoiceError(question, list(self._readings_of(spec, unfed, name)))

    def _readings_of(self, spec: Spec, unfed: UnwiredInputs, name: str) -> Iterator[Reading]:
        def fed(meaning: str, feed: Feed) -> Reading:
            return Reading(f"{quoted(name)} is {meaning}", with_feeds(spec, {name: feed}), "inputs")

        size = self._survey.bindings[name].size
        for output in self._loose:
            if has_shape_of(self._survey, name, output):
                yield memory_reading(spec, name, output)
        if not self._is_state(name):
            if spec.agent.sensors is None:
                yield fed("an observation", sensor_feed(unfed.next_sensors()[name]))
            if size == spec.agent.continuous:
                yield fed("the previous action", Feed((Selection(PREVIOUS_ACTION),)))
                yield fed("noise for sampling", Feed((Selection(contract.EPSILON),)))
            if size == sum(spec.agent.branches or ()):
                yield fed("the action mask, 1 for allowed", mask_feed(1))
                yield fed("the action mask, 1 for forbidden", mask_feed(0))
        yield fed("always 0", Feed(constant=(0.0,)))
