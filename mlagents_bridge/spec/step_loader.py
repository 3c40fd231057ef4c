"""Read the steps of a spec's `then` lists."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from .. import limits
from ..errors import ModelError, joined
from .paths import read_path
from .steps import SIMPLE_STEPS, Clip, History, Normalize, Numbers, Offset, Reorder, Rescale, Scale, Simple, Step
from .tree import Entry, shown, suggest, too_many

if TYPE_CHECKING:
    from .vecnormalize import VecNormalize

_EXAMPLES = {
    "scale": "{scale: 255}",
    "offset": "{offset: -0.5}",
    "clip": "{clip: [-1, 1]}",
    "rescale": "{rescale: [-2, 2]}",
    "normalize": "{normalize: {mean: 0.5, std: 0.25}}",
    "reorder": "{reorder: [2, 0, 1]}",
    "history": "{history: 4}",
}
_INPUTS_ONLY = ("history", "channels_last", "flip_vertical", "barracuda_buffer")
_SMALLEST_STD = 1e-37  # anything less is zero in Unity's floats


@dataclass
class StepReader:
    """Reads the steps of one spec, whose paths are relative to `folder`."""

    folder: Path
    _files: dict[Path, VecNormalize] = field(default_factory=dict)
    _values_from_files: int = 0

    def read(self, then: Entry | None, input_name: str | None) -> tuple[Step, ...]:
        """The steps of the input `input_name`, or of the actions if that is None."""
        steps = (self._step(node, input_name) for node in (then.several() if then else ()))
        return tuple(step for step in steps if step is not None)

    def _step(self, node: Entry, input_name: str | None) -> Step | None:
        name, setting = _name_and_setting(node)
        if input_name is None and name in _INPUTS_ONLY:
            raise node.refuse(f"{name} is a step for observations, not for actions.", "Move it under inputs.")
        if name in SIMPLE_STEPS:
            if setting is not None:
                raise node.refuse(f"{name} takes no settings.", f"Write the word alone: then: [{name}].")
            return Simple(name, place=node.place)
        if setting is None:
            raise node.refuse(f"{name} needs a setting.", f"Write, for example, {_EXAMPLES[name]}.")
        match name:
            case "scale":
                return Scale(setting.numbers(name), place=setting.place)
            case "offset":
                return Offset(setting.numbers(name), place=setting.place)
            case "clip":
                return Clip(*read_bounds(setting, name, infinite=True), place=setting.place)
            case "rescale":
                return Rescale(*read_bounds(setting, name), place=setting.place)
            case "reorder":
                return _reorder(setting)
            case "history":
                return read_history(setting)
        found = setting.fields("normalize", ("mean", "std", "var", "epsilon", "clip", "file", "key"), names=("key",))
        return self._saved_normalize(found, input_name) if "file" in found else _normalize(setting, found)

    def _saved_normalize(self, found: dict[str, Entry], input_name: str | None) -> Normalize | None:
        from .vecnormalize import read_vecnormalize  # with the pickle reader, which most runs do not need

        file = found["file"]
        if clash := next((key for key in ("mean", "std", "var") if key in found), None):
            raise found[clash].refuse(f"normalize has both file and {clash}.", "Keep one.")
        path = read_path(file, "file", self.folder)
        try:
            if path not in self._files:
                self._files[path] = read_vecnormalize(path)
            saved = self._files[path]
            saved = dataclasses.replace(saved, epsilon=_epsilon(found, saved.epsilon), clip=_clip(found, saved.clip))
            key = found["key"].text("key", "an observation's name") if "key" in found else None
            step = saved.step(input_name if key is None and input_name in saved.statistics else key, file.place)
        except ModelError as error:
            raise file.refuse(joined(error.problem, error.place), error.fix) from None
        self._values_from_files += len(step.mean) if step else 0
        if self._values_from_files > limits.SPEC_VALUES:
            raise too_many(file.place)
        return step


def read_std(node: Entry, key: str) -> Numbers:
    """Standard deviations, which must be above zero."""
    for entry in node.several():
        if entry.number(key) < _SMALLEST_STD:
            fix = "Use 1 for a constant value." if key == "normalize.std" else "For no noise, use sample: false."
            raise entry.expected(key, "above zero", fix)
    return node.numbers(key)


def _name_and_setting(node: Entry) -> tuple[str, Entry | None]:
    setting = None
    if isinstance(node.value, dict) and node.value:
        for name, entry in node.value.items():
            _check_name(name, entry)
        if len(node.value) > 1:
            raise node.refuse(
                f"one step holds {' and '.join(node.value)}, so their order is unclear.",
                "Give each step its own braces or dash: then: [{scale: 2}, {offset: 1}].",
            )
        ((name, setting),) = node.value.items()
    else:
        name = node.text("a step", "a word such as tanh, or a setting such as {scale: 255}")
        _check_name(name, node)
    return name, None if setting is None or setting.null else setting


def _check_name(name: str, node: Entry) -> None:
    if name not in _EXAMPLES and name not in SIMPLE_STEPS:
        raise node.refuse(f"{shown(name)} is not a step.", suggest(name, (*_EXAMPLES, *SIMPLE_STEPS)))


def read_bounds(node: Entry, key: str, infinite: bool = False) -> tuple[Numbers, Numbers]:
    layout = "For bounds per column, list all the lows and then all the highs: [[-1, 0], [1, 2]]."
    if len(node.several()) != 2:
        raise node.expected(key, "[low, high]", layout)
    low, high = (end.numbers(key, infinite) for end in node.several())
    pairs = _columns(node, f"{key} has {len(low)} lows and {len(high)} highs", low, high)
    advice = layout if len(pairs) > 1 else "Write [low, high]."
    for column, (least, most) in enumerate(pairs):
        if least > most or least == math.inf or most == -math.inf:
            where = f" in column {column}" if len(pairs) > 1 else ""
            raise node.refuse(f"the bounds of {key} are crossed{where}: low is {least:g} and high is {most:g}.", advice)
    if all(least == most for least, most in pairs):  # what [[-1, 1], [-1, 1]] would silently mean
        raise node.refuse(f"the low and high bounds of {key} are equal, so the result would never change.", advice)
    return low, high


def _columns(node: Entry, sizes: str, first: Numbers, second: Numbers) -> list[tuple[float, float]]:
    count = max(len(first), len(second))
    if {len(first), len(second)} - {1, count}:
        raise node.refuse(f"{sizes}.", "Give one of each for every column, or one number for all columns.")
    return list(zip(first * (count // len(first)), second * (count // len(second)), strict=True))


def _reorder(node: Entry) -> Reorder:
    if not isinstance(node.value, list) or not node.value:
        raise node.expected("reorder", "a list of column numbers, such as [2, 0, 1]")
    return Reorder(tuple(entry.whole("a column of reorder", 0) for entry in node.value), place=node.place)


def read_history(node: Entry, start: str = "zeros") -> History:
    found = node.fields("history", ("frames", "start")) if isinstance(node.value, dict) else {"frames": node}
    if "frames" not in found:
        raise node.refuse(
            "history needs the number of frames.", "Write, for example, {history: {frames: 4, start: first}}."
        )
    start = found["start"].choice("start", ("zeros", "first")) if "start" in found else start
    return History(found["frames"].whole("history", 1, limits.LOOP_TRIPS), start, place=node.place)


def _normalize(node: Entry, found: dict[str, Entry]) -> Normalize:
    if "key" in found:
        raise found["key"].refuse("normalize has a key but no file.", "Add file: vecnormalize.pkl, or remove key.")
    if ("std" in found) == ("var" in found):
        fix = f"Write, for example, {_EXAMPLES['normalize']}."
        raise node.refuse("normalize needs exactly one of std, var and file.", fix)
    if "std" in found and _epsilon(found, 0.0):
        raise found["epsilon"].refuse(
            "epsilon goes with var, not with std.", "Remove epsilon, and add it to std as your training code does."
        )
    mean = found["mean"].numbers("mean") if "mean" in found else (0.0,)
    std = read_std(found["std"], "normalize.std") if "std" in found else _std_of(found["var"], _epsilon(found, 1e-8))
    _columns(node, f"normalize has {len(mean)} means and {len(std)} standard deviations", mean, std)
    clip = _clip(found, math.inf)
    return Normalize(mean, std, clip if clip < math.inf else None, place=node.place)


def _std_of(var: Entry, epsilon: float) -> Numbers:
    for entry in var.several():
        if entry.number("var") < 0 or math.sqrt(entry.number("var") + epsilon) < _SMALLEST_STD:
            raise entry.expected("var", "above zero", "Zero is allowed with an epsilon above zero.")
    return tuple(math.sqrt(value + epsilon) for value in var.numbers("var"))


def _epsilon(found: dict[str, Entry], default: float) -> float:
    epsilon = found["epsilon"].number("epsilon") if "epsilon" in found else default
    if epsilon < 0:
        raise found["epsilon"].expected("epsilon", "zero or more")
    return epsilon


def _clip(found: dict[str, Entry], default: float) -> float:
    if "clip" not in found:
        return default
    if not found["clip"].numeric or (clip := found["clip"].number("clip", infinite=True)) <= 0:
        raise found["clip"].expected("the clip of normalize", "one number above zero", "For -10 to 10, write 10.")
    return clip
