"""Decide what feeds each input that the actions need."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..compiler.nodes import LAYERS, in_order
from ..errors import SpecError
from ..report import Finding, note, warning
from ..spec import pairing
from ..spec.model import PREVIOUS_ACTION, Feed, Selection, Spec
from ..spec.shapes import Shape, fits
from ..text import listed, quoted
from ..unity import contract
from .bindings import declared_shape, refuse_untold_size
from .images import InputLayout, input_layout
from .memory import has_shape_of, memory_interpretation
from .open_axes import open_axes, own_axes
from .open_choices import Interpretation, OpenChoiceError
from .outputs import Output
from .sensors import UnwiredInputs, solve_sensors, with_feeds
from .switches import as_switch, mask_feed, switch_feeds
from .traced_policy import TracedPolicy


def refuse_untold_rows(traced: TracedPolicy, spec: Spec, outputs: Sequence[str]) -> None:
    """Without the agent's sensors, nothing says how many rows an input has that lists moves or entities."""
    if spec.agent.sensors is not None:
        return
    bindings = traced.bindings
    ports = [port for port in traced.model.inputs if port.name in bindings and port.name not in spec.memory]
    ports = [port for port in ports if bindings[port.name].size > 1 and pairing.gets_sensors(spec, port.name)]
    for port in ports:
        for axis, other in own_axes(traced.model, port, ports):
            found, binding = traced.look_at(outputs), bindings[port.name]
            if traced.last_states(other.name) or as_switch(traced, other.name, found):
                continue
            longer = binding._replace(shape=(*binding.shape[:axis], 2, *binding.shape[axis + 1 :]))
            trial = TracedPolicy(traced.model, spec, {**bindings, port.name: longer}, traced.rows)
            if len(trial.look_at(outputs)) == len(found):
                raise SpecError(
                    f"the policy's input {quoted(port.name)} has the shape {declared_shape(port.shape or ())}, and "
                    f"{quoted(other.name)} has no such open axis. So that axis seems to count one agent's moves, "
                    "entities or frames, and the policy does not show how many there are.",
                    place=spec.place,
                    fix=f"Give the sensors under `agent.sensors` in the spec, or pass --agent. The sensor for "
                    f"{quoted(port.name)} needs {binding.size} values for each row.",
                )


class InputFinder:
    """`used` are the outputs that the agent needs. `loose` have no known purpose, and may be memory."""

    def __init__(
        self, traced: TracedPolicy, used: Sequence[Output], loose: Sequence[Output], findings: list[Finding]
    ) -> None:
        self._traced, self._used, self._loose, self._findings = traced, used, loose, findings
        self._needed = {name for output in used for name in output.inputs}

    def complete(self, spec: Spec) -> Spec:
        """`spec` with the sensors, and with a feed for each needed input that is not memory."""
        spec = self._with_switches(spec)
        unwired = UnwiredInputs(self._traced, spec, self._needed)
        self._refuse_doubtful_sensors(spec, unwired)
        wants = {name: input_layout(self._traced, name, self._used) for name in unwired.names}
        if spec.agent.sensors is None:
            groups: pairing.Groups = {name: (index,) for name, index in unwired.next_sensors.items()}
            sensors = self._sensors_from_inputs(spec, unwired, wants)
        else:
            sensors, groups = spec.agent.sensors, pairing.by_shape(spec, wants, self._findings)
        if starved := [name for name, group in groups.items() if not group]:
            raise self._open_input(spec, unwired, starved[0])

        feeds = {**spec.inputs, **{name: self._feed(spec, wants[name], groups[name], sensors) for name in groups}}
        ordered = {name: feeds[name] for name in self._traced.bindings if name in feeds}
        return replace(spec, inputs=ordered, agent=replace(spec.agent, sensors=sensors))

    def _with_switches(self, spec: Spec) -> Spec:
        unwired = UnwiredInputs(self._traced, spec, self._needed)
        spare = filter(unwired.is_spare, unwired.names)
        switches = {name: switch for name in spare if (switch := as_switch(self._traced, name, self._used))}
        return with_feeds(spec, switch_feeds(spec, self._traced, switches, self._findings))

    def _refuse_doubtful_sensors(self, spec: Spec, unwired: UnwiredInputs) -> None:
        for name in unwired.names:
            may_be_other = unwired.is_spare(name) if spec.agent.sensors is None else unwired.is_left_over(name)
            if may_be_other and self._is_unlike_an_observation(spec, name):
                raise self._open_input(spec, unwired, name)

    def _is_unlike_an_observation(self, spec: Spec, name: str) -> bool:
        """It is state, or an output could feed it, or it only acts on what layers or memory have made."""
        traced = self._traced
        if self._is_state(name) or any(has_shape_of(traced, name, output) for output in self._loose):
            return True
        switch, states = as_switch(traced, name, self._used), {traced.node_of(state) for state in spec.memory}
        return switch is not None and any(node.op in LAYERS or node in states for node in in_order(switch.acts_on))

    def _is_state(self, name: str) -> bool:
        return name == contract.RECURRENT_IN or bool(self._traced.last_states(name))

    def _sensors_from_inputs(
        self, spec: Spec, unwired: UnwiredInputs, wants: dict[str, InputLayout]
    ) -> tuple[Shape, ...]:
        known = solve_sensors(spec, {name: input_layout(self._traced, name, self._used).shape for name in spec.inputs})
        for name, index in unwired.next_sensors.items():
            refuse_untold_size(self._traced.model, name, rank=len(wants[name].shape))
            self._doubt_one_row(spec, name)
            known[index], *others = wants[name].sensors()
            if others:
                raise wants[name].open_layout(spec, index)
        count = max([0, *known, *pairing.used_sensors(spec)]) + 1
        if missing := [index for index in range(count) if index not in known]:
            raise SpecError(
                f"the policy does not show the size of {contract.sensor_name(missing[0])}.",
                place=spec.place,
                fix="Give the sensors, as in `agent: {sensors: [[3], [8]]}`, or pass --agent with the agent's prefab.",
            )
        if count > 1 and not unwired.is_ordered_by_names:
            problem = f"The inputs {listed(wants)} get the sensors in this order, but Unity sorts sensors by name."
            fix = "Check the order, or pass --agent with the agent's prefab."
            is_version_2 = any(name.removesuffix(":0") == contract.OLD_VECTOR for name in wants)
            is_default = is_version_2 and pairing.in_unity_order(unwired.names)
            self._findings.append((note if is_default else warning)("assumed-sensor-order", problem, fix=fix))
        return tuple(known[index] for index in range(count))

    def _doubt_one_row(self, spec: Spec, name: str) -> None:
        """Only a policy with memory has a use for a sequence of one step."""
        port = next(port for port in self._traced.model.inputs if port.name == name)
        if len(port.shape or ()) == 3 and 1 in open_axes(self._traced.model, port) and not spec.memory:
            problem = f"{quoted(name)} takes any number of rows, such as entities or frames, but gets only one."
            fix = "Give the sensor's shape under `agent.sensors` in the spec, or pass --agent."
            self._findings.append(warning("assumed-vector", problem, place=quoted(name), fix=fix))

    def _feed(self, spec: Spec, wants: InputLayout, group: tuple[int, ...], sensors: Sequence[Shape]) -> Feed:
        index = group[0]
        layouts = wants.layouts(sensors[index]) if len(sensors[index]) == 3 else []
        if not layouts and len(sensors[index]) == 3 and fits(sensors[index], wants.shape):
            raise SpecError(
                f"obs_{index} is {list(sensors[index])}, but a Conv shows that the channels of {quoted(wants.name)} "
                "are last.",
                "sensor-size",
                place=spec.agent.place,
                fix=f"Write the sensor as [channels, height, width], which here is {list(wants.sensors()[0])}.",
            )
        if not layouts:
            return pairing.sensor_feed(group, spec.agent.place)
        if len(layouts) > 1:
            raise wants.open_layout(spec, index)
        self._findings.append(wants.finding(index, sensors[index], layouts[0]))
        return replace(wants.feed(index, layouts[0]), place=spec.agent.place)

    def _open_input(self, spec: Spec, unwired: UnwiredInputs, name: str) -> OpenChoiceError:
        question = f"The actions depend on the input {quoted(name)}, and "
        if self._is_state(name):
            question += "it is memory, but no output seems to hold its next value. If no choice below fits, export "
            question += "the policy with its next state as an output."
        elif spec.agent.sensors is None:
            question += "the graph does not show that it is an observation."
        else:
            question += "no sensor is left for it. If it is an observation, add its sensor to the agent."
        return OpenChoiceError(question, list(self._interpretations_of(spec, unwired, name)))

    def _interpretations_of(self, spec: Spec, unwired: UnwiredInputs, name: str) -> Iterator[Interpretation]:
        def fed(meaning: str, feed: Feed) -> Interpretation:
            return Interpretation(f"{quoted(name)} is {meaning}", with_feeds(spec, {name: feed}), "inputs")

        size = self._traced.bindings[name].size
        for output in self._loose:
            if has_shape_of(self._traced, name, output):
                yield memory_interpretation(spec, name, output)
        if not self._is_state(name):
            if spec.agent.sensors is None:
                yield fed("an observation", pairing.sensor_feed([unwired.next_sensors[name]]))
            if size == spec.agent.continuous:
                yield fed("the previous action", Feed((Selection(PREVIOUS_ACTION),)))
                yield fed("noise for sampling", Feed((Selection(contract.EPSILON),)))
            if size == sum(spec.agent.branches or ()):
                yield fed("the action mask, 1 for allowed", mask_feed(1))
                yield fed("the action mask, 1 for forbidden", mask_feed(0))
        yield fed("always 0", Feed(constant=(0.0,)))
