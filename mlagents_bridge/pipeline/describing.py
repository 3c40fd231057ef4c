"""Make the description that a result carries. It depends on no file's name, and on no recording."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from ..report import Finding
from ..sources.source import Source
from ..spec.model import Feed, Spec
from ..spec.plan import Plan
from ..spec.steps import Clip, History, Normalize, Rescale
from ..text import plain
from ..unity import contract
from ..unity.description import Description
from .earlier import further_steps, still_true
from .note_kinds import ASSUMED, BAKED_IN
from .slots import EPISODE_START, check_slots, cover, known_slots, selected, telling, tensor_sizes
from .wiring import used_feeds

if TYPE_CHECKING:
    from ..agents.behavior import Behavior

_FILE_KINDS = {".xml": "the robot file", ".urdf": "the robot file", ".yaml": "the settings file", ".onnx": "the export"}
_ABOUT_OTHER_FILES = re.compile(r" is from another run, because | belongs to .*, although ")


def make_description(
    source: Source, spec: Spec, plan: Plan, behavior: Behavior | None, findings: Iterable[Finding]
) -> Description:
    """`findings` are those about the policy. Those about the agent's files say nothing of the model."""
    check_slots(spec, plan.agent)
    earlier = still_true(source.model, plan)
    if spec.rate not in (None, earlier.rate):
        earlier = replace(earlier, baked_in=tuple(text for text in earlier.baked_in if "a second" not in text))
    notes = [x for x in findings if x.level == "note" and not _ABOUT_OTHER_FILES.search(x.message)]
    baked_in = [_sentence(note, source) for note in notes if note.code in BAKED_IN]
    assumed = [_sentence(note, source) for note in notes if note.code in ASSUMED]
    described = with_names(earlier, replace(spec, agent=plan.agent, inputs=used_feeds(plan)), behavior)
    return replace(
        described,
        baked_in=(*earlier.baked_in, *dict.fromkeys(baked_in), *further_steps(plan, len(source.own_steps))),
        assumed=tuple(dict.fromkeys([*earlier.assumed, *assumed])),
        settled=tuple(sorted({*earlier.settled, *_settled(source, plan, bool(described.joints))})),
    )


def with_names(earlier: Description, spec: Spec, behavior: Behavior | None) -> Description:
    """`earlier` with the slots, rate and joints of a spec whose sizes and inputs have been filled in."""
    sizes, shapes = tensor_sizes(spec.agent), spec.agent.sensors or ()
    in_unity = [x.name for x in behavior.sensors] if behavior and behavior.shapes == shapes else []
    in_unity = ["" if contract.sensor_index(name) is not None else name for name in in_unity]
    choices = zip_longest(in_unity, earlier.sensor_names[: len(shapes)], _input_names(spec.inputs, len(shapes)))
    names = tuple(next(filter(None, each), "") for each in choices)
    flag = selected(spec.episode_start, sizes, EPISODE_START) if spec.episode_start else earlier.episode_start
    if flag:  # it keeps a name that the spec gives to it alone
        flag = next((slot for slot in spec.slots if replace(slot, name=flag.name) == flag), flag)
    slots = [*([flag] if flag else []), *spec.slots, *earlier.slots, *known_slots(spec.inputs, sizes, names)]
    return replace(
        earlier,
        slots=cover(sizes, slots),
        rate=spec.rate or earlier.rate,
        joints=spec.joints or earlier.joints,
        sensor_names=names,
        episode_start=flag if flag and flag.size else None,
    )


def _input_names(inputs: Mapping[str, Feed], sensors: int) -> list[str]:
    """For each sensor, the name of an input that takes all of it and nothing else."""
    takers = {str(feed.parts[0]): telling(name) for name, feed in inputs.items() if len(feed.parts) == 1}
    return [takers.get(contract.sensor_name(i), "") for i in range(sensors)]


def _settled(source: Source, plan: Plan, is_robot: bool) -> Iterator[str]:
    """A checkpoint or a robot's settings say what training did, so there is nothing to add to them."""
    is_known, head = is_robot or source.actions is not None, plan.continuous_head
    before = [step for feed in used_feeds(plan).values() for step in feed.steps()]
    if is_known or head is None or any(isinstance(step, (Clip, Rescale)) for step in head.then):
        yield "bounds"
    if is_known or any(isinstance(step, Normalize) for step in before):
        yield "normaliser"
    if is_known or any(isinstance(step, History) for step in before):
        yield "stacking"


def _sentence(note: Finding, source: Source) -> str:
    """What a note states, without its advice and without the names of the user's files."""
    text = note.message.removesuffix(note.fix).rstrip()
    if not note.place.startswith('"'):  # a name in quotes is a tensor's
        text = text.removeprefix(f"{note.place}: ")
    if text.startswith(f"{source.name} does not record "):
        text = "The checkpoint" + text.removeprefix(source.name)
    text = _without_files(text, source.notes.files)
    return text if text.startswith(("obs_", '"')) else text[:1].upper() + text[1:]


def _without_files(text: str, files: Sequence[Path]) -> str:
    for file in files:
        known = (*file.absolute().parts, *file.resolve().parts)  # only these tell where a path with spaces starts
        folder = "|".join([*{re.escape(plain(part)) for part in known if re.search(r"[\s(]", part)}, r"[^\s/\\(]*"])
        before = r"(?<![^\s(])" if file.suffix else r"(?<=normalised with )"  # a bare name may be an ordinary word
        path = rf"{before}(?:(?:{folder})[/\\])*{re.escape(plain(file.name))}(?::[0-9]+)?(?!\w)"
        text = re.sub(path, _FILE_KINDS.get(file.suffix.lower(), "a file from training"), text)
    return text
