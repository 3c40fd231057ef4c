"""Read a spec, and refuse whatever is wrong with it that can be seen without the policy."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import limits
from ..errors import LimitError, SpecError
from ..text import plain
from ..unity.contract import sensor_index
from ..unity.targets import parse_target
from .model import (
    KINDS,
    PREVIOUS_ACTION,
    Agent,
    Checkpoint,
    Continuous,
    Discrete,
    EpisodeTime,
    Feed,
    GymWrapper,
    Selection,
    Spec,
)
from .paths import find_spec, is_shipped, read_path, read_spec_text
from .robot_loader import read_robot_section
from .slot_loader import read_rate, read_slots
from .step_loader import StepReader, read_std
from .steps import Numbers
from .tree import Entry, from_python, from_yaml, shown, suggest

VERSION = 1

_KEYS = (
    "version",
    "target",
    "agent",
    "inputs",
    "memory",
    "episode_start",
    "actions",
    "checkpoint",
    "gym_wrapper",
    "robot",
)
_OTHER_SOURCES = ("action_masks", PREVIOUS_ACTION, "epsilon")
_SLICE = re.compile(r"(.+)\[ ?(-?[0-9]{1,18})? ?: ?(-?[0-9]{1,18})? ?\]", re.S)


def load_spec(given: Spec | Mapping[str, Any] | str | os.PathLike[str] | None) -> Spec:
    """Read a spec from a path, a shipped spec's name or a dictionary, whose paths start at the working folder."""
    if given is None:
        return Spec()
    if isinstance(given, Spec):
        return given
    if isinstance(given, Mapping):
        return _spec(from_python(given), "spec", Path())
    if not isinstance(given, (str, os.PathLike)):
        fix = "Give a path, a shipped spec's name, a dictionary or a Spec."
        raise SpecError(f"A spec cannot be a {type(given).__name__}.", fix=fix)
    path = find_spec(os.fsdecode(given))
    text = read_spec_text(path)
    return replace(parse_spec(text, path.name, path.parent), is_shipped=is_shipped(text))


def parse_spec(text: str, name: str = "spec", folder: Path = Path()) -> Spec:
    """Read a spec from YAML text. Messages call the text `name`, and its paths start at `folder`."""
    return _spec(from_yaml(text, plain(name)), plain(name), folder)


def _spec(root: Entry, name: str, folder: Path) -> Spec:
    written = root.entries("a spec", "`actions:`")
    if "version" in written and not written["version"].null:  # a later version may have keys that are unknown here
        _check_version(written["version"])
    found = root.fields("a spec", (*_KEYS, "rate", "slots"))
    absent, steps = Entry({}, name), StepReader(folder)
    agent = found.get("agent", absent)
    from_file = isinstance(agent.value, str)
    inputs = found.get("inputs", absent).entries("inputs", "{obs: obs_0}")
    target = found.get("target")
    return Spec(
        target=parse_target(target.text("target", "any, barracuda or sentis"), target.place) if target else None,
        agent=Agent(place=agent.place) if from_file else _agent(agent),
        agent_file=read_path(agent, "agent", folder) if from_file else None,
        inputs={key: _feed(node, key, steps) for key, node in inputs.items()},
        memory=_memory(found.get("memory", absent), inputs),
        episode_start=_episode_start(found["episode_start"]) if "episode_start" in found else None,
        checkpoint=_checkpoint(found.get("checkpoint", absent), folder),
        gym_wrapper=_gym_wrapper(written["gym_wrapper"]) if "gym_wrapper" in written else None,
        rate=read_rate(found["rate"]) if "rate" in found else None,
        slots=read_slots(found.get("slots", absent)),
        robot=read_robot_section(written["robot"], folder) if "robot" in written else None,
        place=name,
        **_actions(found.get("actions", absent), steps),
    )


def _check_version(node: Entry) -> None:
    if (version := node.whole("version", 1)) != VERSION:
        raise node.refuse(
            f"this spec is version {version}, and this release reads version {VERSION}.",
            f"Update mlagents_bridge, or write version: {VERSION}. This is the spec format's version, not Unity's.",
        )


def _agent(node: Entry) -> Agent:
    found = node.fields("agent", ("sensors", "continuous", "branches"))
    branches = found.get("branches")
    return Agent(
        sensors=_sensors(found["sensors"]) if "sensors" in found else None,
        continuous=found["continuous"].whole("agent.continuous", 0) if "continuous" in found else None,
        branches=tuple(size.whole("a branch's size", 1) for size in branches.several()) if branches else None,
        place=node.place,
    )


def _sensors(node: Entry) -> tuple[tuple[int, ...], ...]:
    entries = node.several()
    if not entries:
        raise node.expected("sensors", "a list of shapes, such as [[8]]")
    if len(entries) in (2, 3) and all(entry.numeric for entry in entries):
        sizes = [str(entry.whole("a sensor's size", 1)) for entry in entries]
        raise node.refuse(
            "the list of sensors can be read in two ways.",
            f"Write [[{', '.join(sizes)}]] for one sensor of that shape, "
            f"or [[{'], ['.join(sizes)}]] for {len(sizes)} vector sensors.",
        )
    shapes = []
    for entry in entries:
        if not 1 <= len(entry.several()) <= 3:
            raise entry.expected("a sensor's shape", "[size], [rows, size] or [channels, height, width]")
        shapes.append(tuple(size.whole("a sensor's size", 1) for size in entry.several()))
    if (total := sum(map(math.prod, shapes))) > limits.TENSOR_ELEMENTS:
        problem = f"the sensors hold {total:,} values, and the limit is {limits.TENSOR_ELEMENTS:,}."
        raise LimitError(problem, place=node.place, fix="Check their sizes.")
    return tuple(shapes)


def _selection(node: Entry, key: str, what: str = "the name of an output") -> Selection:
    """Only the last brackets are a slice, so `x[0:2][:]` is all of a tensor that is named `x[0:2]`."""
    text = node.text(key, what)
    if not (found := _SLICE.fullmatch(text)):
        return Selection(text, place=node.place)
    start, stop = (None if end is None else int(end) for end in found.group(2, 3))
    if min(start or 0, stop or 0) < 0:
        raise node.refuse(f"{shown(text)} has a negative end.", "Count from 0, or leave an end out.")
    if stop is not None and stop <= (start or 0):
        raise node.refuse(f"{shown(text)} takes no values.", "[a:b] stops before b, so the first value is [0:1].")
    return Selection(found[1], start, stop, place=node.place)


def _source(node: Entry, key: str) -> Selection:
    selection = _selection(node, key, "a source such as obs_0")
    if sensor_index(selection.name) is not None or selection.name in _OTHER_SOURCES:
        return selection
    if single := re.fullmatch(r"(\w+)\[([0-9]{1,9})\]", selection.name):
        advice = f"For one value, write {single[1]}[{single[2]}:{int(single[2]) + 1}]."
    elif node.numeric:
        advice = f"For a fixed value, write {{constant: {plain(selection.name[:40])}}}."
    else:
        advice = suggest(selection.name, ("obs_0", "obs_1", *_OTHER_SOURCES)).replace("obs_1,", "obs_1, ...,")
    raise node.refuse(f"{shown(selection.name)} is not something that Unity gives the model.", advice)


def _episode_start(node: Entry) -> Selection:
    if isinstance(node.value, dict) and (time := node.fields("episode_start", ("time",)).get("time")):
        value = _episode_start(time)
        return EpisodeTime(value.name, value.start, value.stop, place=value.place)
    selection = _source(node, "episode_start")
    if sensor_index(selection.name) is None:
        raise node.expected("episode_start", "one value of a sensor, such as obs_0[7:8]")
    return selection


def _feed(node: Entry, name: str, steps: StepReader) -> Feed:
    key = f"the input {shown(name)}"
    found = node.fields(key, ("from", "then", "constant")) if isinstance(node.value, dict) else {"from": node}
    if ("from" in found) == ("constant" in found):
        raise node.refuse(
            f"{key} needs either from or constant.", "Write, for example, {from: obs_0} or {constant: 0}."
        )
    then = steps.read(found.get("then"), name)
    if "constant" in found:
        fixed = found["constant"]
        values = (float(fixed.switch("constant")),) if fixed.is_switch else fixed.numbers("constant")
        return Feed(then=then, constant=values, place=node.place)
    parts = tuple(
        _source(part, key) if isinstance(part.value, str) else _feed(part, name, steps)
        for part in found["from"].several()
    )
    if not parts:
        raise found["from"].expected(key, "at least one source, such as obs_0")
    return Feed(parts, then, place=node.place)


def _memory(node: Entry, inputs: dict[str, Entry]) -> dict[str, Selection]:
    entries = node.entries("memory", "{h_in: h_out}")
    for name, entry in entries.items():
        if name in inputs:
            raise entry.refuse(f"{shown(name)} is fed both here and under inputs ({inputs[name].place}).", "Keep one.")
    return {name: _selection(entry, f"the memory {shown(name)}") for name, entry in entries.items()}


def _actions(node: Entry, steps: StepReader) -> dict[str, Any]:
    found = node.fields("actions", ("continuous", "discrete", "sample"))
    written = node.entries("actions", "")  # a bare `continuous:` says that there are such actions
    sample = found["sample"].switch("sample") if "sample" in found else None
    continuous = _continuous(written["continuous"], steps) if "continuous" in written else None
    discrete = _discrete(written["discrete"]) if "discrete" in written else None
    if sample and discrete and discrete.kind in ("q_values", "quantiles"):
        raise found["sample"].refuse(
            f"sample cannot be true with {discrete.kind}, which are not a distribution to draw from.",
            "Remove sample, or use kind: logits if that is what the output holds.",
        )
    return {"sample": sample, "continuous": continuous, "discrete": discrete}


def _outputs(node: Entry | None, key: str) -> tuple[Selection, ...]:
    return tuple(_selection(entry, key) for entry in node.several()) if node else ()


def _action_fields(node: Entry, key: str, known: tuple[str, ...]) -> dict[str, Entry]:
    if not isinstance(node.value, dict) and not node.null:
        size = "continuous" if key == "continuous" else "branches"
        advice = f"Sizes go under agent, as {size}." if all(entry.numeric for entry in node.several()) else ""
        raise node.expected(f"actions.{key}", "keys with values, such as {from: OUTPUT}", advice)
    return node.fields(f"actions.{key}", known, names=("from", "std", "log_std", "deterministic"))


def _continuous(node: Entry, steps: StepReader) -> Continuous:
    found = _action_fields(node, "continuous", ("from", "std", "log_std", "then", "deterministic"))
    if "std" in found and "log_std" in found:
        raise found["log_std"].refuse("continuous has both std and log_std.", "Keep the one that the policy gives.")
    return Continuous(
        outputs=_outputs(found.get("from"), "continuous.from"),
        std=_noise(found.get("std"), "std"),
        log_std=_noise(found.get("log_std"), "log_std"),
        then=steps.read(found.get("then"), None),
        deterministic=_outputs(found.get("deterministic"), "continuous.deterministic"),
        place=node.place,
    )


def _noise(node: Entry | None, key: str) -> Selection | Numbers | None:
    if node is None:
        return None
    if isinstance(node.value, str) and not (node.bare and node.numeric):
        return _selection(node, key)
    if key == "std":
        return read_std(node, key)
    if max(values := node.numbers(key)) > 80:  # its exponential would overflow
        raise node.refuse(f"log_std is {max(values):g}, which is too large.", "If it is an output's name, quote it.")
    return values


def _discrete(node: Entry) -> Discrete:
    found = _action_fields(node, "discrete", ("from", "kind", "flattened"))
    return Discrete(
        outputs=_outputs(found.get("from"), "discrete.from"),
        kind=found["kind"].choice("kind", KINDS) if "kind" in found else None,
        flattened="flattened" in found and found["flattened"].switch("flattened"),
        place=node.place,
    )


def _checkpoint(node: Entry, folder: Path) -> Checkpoint:
    found = node.fields("checkpoint", ("config", "activation", "normalize", "observation_key", "layers"))
    normalize: bool | Path | None = None
    if given := found.get("normalize"):
        normalize = given.switch("normalize") if given.is_switch else read_path(given, "normalize", folder)
    words = {key: found[key].text(key, "a name") for key in ("activation", "observation_key") if key in found}
    layers = (
        tuple(one.text("layers", "a layer's name") for one in found["layers"].several()) if "layers" in found else None
    )
    if layers == ():
        raise found["layers"].expected("layers", "the names of the layers, such as [fc1, fc2]")
    return Checkpoint(
        config=read_path(found["config"], "config", folder) if "config" in found else None,
        activation=words.get("activation"),
        normalize=normalize,
        observation_key=words.get("observation_key"),
        layers=layers,
        place=node.place,
    )


def _gym_wrapper(node: Entry) -> GymWrapper | None:
    if node.is_switch:
        return GymWrapper(place=node.place) if node.switch("gym_wrapper") else None
    found = node.fields("gym_wrapper", ("uint8_visual", "flatten_branched", "allow_multiple_obs", "channels_last"))
    return GymWrapper(**{key: value.switch(key) for key, value in found.items()}, place=node.place)
