"""Read the entries of a zip's `data` without running their pickles, and tell which of them need code.

Nothing here is imported or called because the file names it. A class is known only in the one role that
Stable-Baselines3 gives it, and every other option of the policy must be plain data.
"""

from __future__ import annotations

import base64
import importlib
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common import torch_layers

from ...errors import ModelError
from ...files.pickles import StandIn, read_pickle
from ...files.reading import check_size

TRAINING_ONLY = ("optimizer_class", "optimizer_kwargs", "device")
_MOST_OPTIONS = 10_000  # values in one option of the policy
_POLICY = re.compile(
    r"((?:stable_baselines3\.(?:common|dqn|sac|td3)"
    r"|sb3_contrib\.(?:ars|crossq|qrdqn|tqc|common\.maskable|common\.recurrent))\.policies)\.(\w+Policy)"
)
_SPACE = re.compile(r"gym(?:nasium)?\.spaces\.\w+\.(Box|Dict|Discrete|MultiBinary|MultiDiscrete)")
_VALUE = re.compile(  # how arrays, dictionaries and a space's random generator are pickled
    r"numpy\.(dtype|ndarray|random\.[\w.]+|_?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer))"
    r"|gym\.utils\.seeding\.RandomNumberGenerator(\._generator_ctor)?"
    r"|_codecs\.encode|builtins\.bytes|collections\.OrderedDict"
)


def _by_name(*classes: Any) -> dict[str, Any]:
    return {f"{cls.__module__}.{cls.__name__}": cls for cls in classes}


_activations = torch.nn.modules.activation
_ROLES = {
    "activation_fn": _by_name(torch.nn.Identity, *(getattr(_activations, name) for name in _activations.__all__)),
    "features_extractor_class": _by_name(
        torch_layers.FlattenExtractor, torch_layers.NatureCNN, torch_layers.CombinedExtractor
    ),
}


@dataclass
class SavedEntry:
    """One entry, as far as data can give it."""

    value: Any
    pickled: bytes = b""
    needs_code: list[str] = field(default_factory=list)  # the entry's own key, or keys of policy_kwargs
    strange: list[str] = field(default_factory=list)  # classes and functions in the pickle that do not belong there


class _NeedsCode(Exception):
    pass


def read_entry(saved: Any, key: str, name: str) -> SavedEntry:
    """`key` is policy_class, policy_kwargs or a space's. Data that makes no sense may raise any exception."""
    if not _is_pickled(saved):
        return SavedEntry(saved)
    entry = SavedEntry(None, base64.b64decode(saved[":serialized:"]))
    names: list[str] = []
    try:
        value = read_pickle(entry.pickled, name, names=names)
    except ModelError:
        if all(map(_is_known, names)):
            raise
        value = StandIn("")  # stand-ins cannot follow all that code may do while it is loaded
    entry.strange = [one for one in names if not _is_known(one)]
    if key == "policy_kwargs" and isinstance(value, dict):
        _read_options(value, entry)
        return entry
    try:
        entry.value = {"policy_class": _policy_class, "policy_kwargs": _plain}.get(key, _space)(value)
    except _NeedsCode:
        entry.needs_code = [key]
    return entry


def read_observation(saved: Any, name: str) -> Any:
    """An array, or a dictionary of arrays. Anything else stays as it was saved, because acting does not need it."""
    try:
        value = read_pickle(base64.b64decode(saved[":serialized:"]), name) if _is_pickled(saved) else None
    except (ModelError, TypeError, ValueError):
        return saved
    parts = value.values() if isinstance(value, dict) else [value]
    return value if all(isinstance(part, np.ndarray) for part in parts) else saved


def _is_pickled(saved: Any) -> bool:
    return isinstance(saved, dict) and ":serialized:" in saved


def _is_known(name: str) -> bool:
    in_a_role = any(name in classes for classes in _ROLES.values())
    return in_a_role or any(pattern.fullmatch(name) for pattern in (_POLICY, _SPACE, _VALUE))


def _policy_class(value: Any) -> Any:
    known = _POLICY.fullmatch(value.name) if isinstance(value, StandIn) else None
    if known is None:
        raise _NeedsCode
    return getattr(importlib.import_module(known[1]), known[2])


def _read_options(options: dict[Any, Any], entry: SavedEntry) -> None:
    entry.value = {}
    for key, value in options.items():
        try:
            known = _ROLES.get(key, {}).get(value.name) if isinstance(value, StandIn) else None
            entry.value[key] = known or _plain(value)
        except _NeedsCode:
            if key in TRAINING_ONLY:
                entry.strange = []  # any optimiser may be named there, and none is used
            else:
                entry.needs_code.append(str(key)[:80])


def _plain(value: Any) -> Any:
    pending = [value]
    for _ in range(_MOST_OPTIONS):  # a pickle may hold cycles
        part = pending.pop()
        if isinstance(part, StandIn):
            raise _NeedsCode
        if isinstance(part, (dict, list, tuple, set, frozenset)):
            pending += [*part, *(part.values() if isinstance(part, dict) else ())][:_MOST_OPTIONS]
        if not pending:
            return value
        if len(pending) >= _MOST_OPTIONS:
            break
    raise _NeedsCode


def _space(value: Any) -> spaces.Space:
    """Made anew by Gymnasium's constructors, which check what they are given."""
    if _kind(value) != "Dict":
        return _simple_space(value)
    parts = value.fields["spaces"]
    fields = [part.fields for part in parts.values() if _kind(part)]
    arrays = [one.get(key) for one in fields for key in ("low", "high", "nvec")]
    check_size(sum(getattr(array, "nbytes", 0) for array in arrays), "The Dict space")  # keys may share one array
    return spaces.Dict([(key, _simple_space(part)) for key, part in parts.items()])  # pairs keep their order


def _simple_space(value: Any) -> spaces.Space:
    kind, fields = _kind(value), value.fields
    start = {"start": fields["start"]} if np.any(_numbers(fields.get("start", 0))) else {}
    if kind == "Box":
        return spaces.Box(_numbers(fields["low"]), _numbers(fields["high"]), dtype=_plain(fields["dtype"]))
    if kind == "Discrete":
        return spaces.Discrete(int(_numbers(fields["n"])), **start)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(_numbers(fields["nvec"]), **start)
    if kind == "MultiBinary":
        return spaces.MultiBinary(_plain(fields["n"]))
    raise ValueError("a Dict space lies inside another")


def _kind(space: Any) -> str:
    known = _SPACE.fullmatch(space.name) if isinstance(space, StandIn) else None
    if known is None:
        raise _NeedsCode
    return known[1]


def _numbers(value: Any) -> Any:
    return value if isinstance(value, np.ndarray) else np.array(_plain(value))
