"""Rebuild the policy in a zip. It is read as data, unless the policy needs code of its own and the name ends in .zip.

Only the policy is rebuilt. So the algorithm need not be guessed, no replay buffer is allocated, and the pickles of
schedules, optimisers and training variables are never opened.
"""

from __future__ import annotations

import contextlib
import inspect
import io
import json
import pickle
import pickletools
import re
import sys
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.vec_env.patch_gym import _convert_space

from ...errors import BridgeError, ModelError
from ...files.archive import Archive
from ...files.reading import check_size
from ...text import plain, quoted, reason
from ..source import Notes
from .entries import TRAINING_ONLY, SavedEntry, read_entry, read_observation
from .old_releases import OldLayout, is_ars, join_noise_layers, restore_order
from .saved_file import read_arrays, saved_version

_NEEDED = ("policy_class", "policy_kwargs", "observation_space", "action_space")
_IN_WEIGHTS = re.compile(r"collections\.OrderedDict|torch\.(\w+Storage|_utils\._rebuild_(tensor_v2|parameter))")
_SAME_VERSIONS = "Adapt it with the versions of Python, numpy and Stable-Baselines3 that trained it."
_EXPORT = "Export the policy to ONNX with the Python that trained it, and adapt that file in the zip's folder."
_LIVE = "call mlagents_bridge.adapt(model, ...) in your training script."


def load_policy(saved: bytes, weights: bytes, archive: Archive, notes: Notes) -> tuple[Any, dict[str, Any]]:
    """The policy in evaluation mode, and the model's attributes. Of their pickles, the last observations are opened."""
    name = plain(archive.path.name)
    attributes, entries = _read_data(saved, archive)
    _refuse_disguised_code(entries, archive)
    runs_code = any(entry.needs_code for entry in entries.values())
    state = _load_weights(weights, archive) if runs_code else _read_weights(weights, archive)
    parts = {key: _run(one.pickled, key, archive) if one.needs_code else one.value for key, one in entries.items()}
    layout = OldLayout(
        {key.removeprefix("_orig_mod."): x for key, x in state.items()}, _release(archive)
    )  # torch.compile
    try:
        with contextlib.nullcontext() if runs_code else _no_larger_than(state, name):
            policy = _build(**parts, use_sde=bool(attributes.get("use_sde")), layout=layout)
    except BridgeError:
        raise
    except Exception as error:
        raise ModelError(f"the policy cannot be rebuilt: {reason(error)}.", place=name, fix=_way_out(archive)) from None
    _fill(policy, layout, name)
    restore_order(policy, weights)
    join_noise_layers(policy)
    policy.set_training_mode(False)
    if runs_code:
        _note_code(entries, parts, name, notes)
    return policy, attributes


def _release(archive: Archive) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", saved_version(archive))[:2]))


def _way_out(archive: Archive) -> str:
    """The tool itself cannot be installed beside an old release."""
    return _SAME_VERSIONS if _release(archive) >= (2, 3) else _EXPORT


def _read_data(saved: bytes, archive: Archive) -> tuple[dict[str, Any], dict[str, SavedEntry]]:
    entries, key = {}, "data"
    try:
        attributes = json.loads(saved)
        for key in _NEEDED:
            entries[key] = read_entry(attributes[key], key, archive.path.name)
    except BridgeError:
        raise
    except Exception as error:
        raise archive.damaged(f"its {key} cannot be read: {type(error).__name__}: {reason(error)}") from None
    for key in attributes.keys() & {"_last_obs", "_last_original_obs"}:
        attributes[key] = read_observation(attributes[key], archive.path.name)
    return attributes, entries


def _refuse_disguised_code(entries: dict[str, SavedEntry], archive: Archive) -> None:
    """The name that the user gave counts, wherever a link leads, because that is what they chose to trust."""
    path = archive.path
    needed = [key for entry in entries.values() for key in entry.needs_code]
    strange = [f"{key} uses {quoted(entry.strange[0])}" for key, entry in entries.items() if entry.strange]
    if (needed or strange) and not path.name.lower().endswith(".zip"):
        found = f"needs code for its {plain(' and '.join(needed[:5]))}" if needed else f"holds code: its {strange[0]}"
        raise ModelError(
            f"{plain(path.name)} is a Stable-Baselines3 zip that {found}. Nothing was run, because only a file whose "
            "name ends in .zip may run code.",
            "untrusted-code",
            place=plain(path.name),
            fix=f"If you trust the file, rename it to {quoted(f'{path.stem}.zip')}.",
        )


def _note_code(entries: dict[str, SavedEntry], parts: dict[str, Any], name: str, notes: Notes) -> None:
    needs = []
    for key, entry in entries.items():
        for need in entry.needs_code:
            value = parts[key] if need == key else parts[key].get(need)
            is_named = hasattr(value, "__name__")
            needs.append(plain(need) + (f" {quoted(value.__name__)}" if is_named else ""))
    notes.note("ran-code", f"Code was run to open {name}, because the policy needs its own {' and '.join(needs)}.")


def _read_weights(weights: bytes, archive: Archive) -> dict[str, Any]:
    """Without torch.load, whose `weights_only` can be made to run code before torch 2.6."""
    name = plain(archive.path.name)
    names: list[str] = []
    arrays = read_arrays(weights, archive, names)
    if strange := [one for one in names if not _IN_WEIGHTS.fullmatch(one)]:
        problem = f"the pickle in its policy.pth uses {quoted(strange[0])}, which weights do not need. Nothing was run."
        raise ModelError(problem, place=name, fix=f"If the model is your own, {_LIVE}")
    if not isinstance(arrays, dict) or not all(
        isinstance(key, str) and isinstance(x, np.ndarray) for key, x in arrays.items()
    ):
        raise archive.damaged("policy.pth does not hold weights by name")
    check_size(sum(array.nbytes for array in arrays.values()), f"{name}, unpacked,")  # names may share one array
    return {key: torch.from_numpy(array.astype(array.dtype.newbyteorder("="))) for key, array in arrays.items()}


def _load_weights(weights: bytes, archive: Archive) -> Any:
    """The user's own modules may save more kinds of value than `_read_weights` knows."""
    try:
        state = torch.load(io.BytesIO(weights), map_location="cpu", weights_only=True)
        return {str(key): value for key, value in state.items()}
    except Exception as error:
        raise archive.damaged(f"policy.pth: {reason(error)}") from None


@contextlib.contextmanager
def _no_larger_than(state: dict[str, Any], name: str) -> Iterator[None]:
    """A few bytes of options can ask a known class for any amount of memory. A layer is checked before it is filled."""
    thread = threading.get_ident()
    tensors, values = 2 * len(state) + 100, 2 * sum(tensor.numel() for tensor in state.values()) + 1_000_000

    def count(_module: Any, _name: str, parameter: Any) -> None:
        nonlocal tensors, values
        if threading.get_ident() == thread:
            tensors, values = tensors - 1, values - parameter.numel()
            if min(tensors, values) < 0:
                raise _misfit("its settings describe a far larger network", name)

    with torch.nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def _run(data: bytes, key: str, archive: Archive) -> Any:
    try:
        _refuse_foreign_bytecode(data, key, archive)
        return pickle.loads(data)
    except ModelError:
        raise
    except Exception as error:
        name = plain(archive.path.name)
        if isinstance(error, ModuleNotFoundError) and str(error.name).partition(".")[0] not in sys.modules:
            raise ModelError(
                f"{name} needs the module {quoted(error.name)} for its {key}.",
                place=name,
                fix=f"Install that module. If it is your own code, put its folder on PYTHONPATH, or {_LIVE}",
            ) from None
        raise ModelError(f"its {key} cannot be loaded: {reason(error)}.", place=name, fix=_way_out(archive)) from None


def _refuse_foreign_bytecode(data: bytes, key: str, archive: Archive) -> None:
    """A class from the training script is pickled as bytecode, which crashes any other version of Python."""
    if not any(text == "CodeType" for _, text, _ in pickletools.genops(data)):
        return
    system = archive.read("system_info.txt") if "system_info.txt" in archive.names else b""  # saved since 1.3
    found, running = re.search(rb"Python: 3\.(\d{1,3})", system), sys.version_info.minor
    if int(found[1]) != running if found else _release(archive) < (1, 3):
        trained = f"Python 3.{int(found[1])}" if found else "an older Python"
        problem = f"its {key} holds code that was compiled by {trained}, and this is Python 3.{running}."
        fix = f"Adapt it with {trained}." if found and int(found[1]) >= 10 else _EXPORT
        raise ModelError(problem, place=plain(archive.path.name), fix=fix)


def _build(
    policy_class: Any, policy_kwargs: Any, observation_space: Any, action_space: Any, use_sde: bool, layout: OldLayout
) -> Any:
    if not issubclass(policy_class, BasePolicy):
        raise TypeError(f"{policy_class.__name__} is not a torch policy of Stable-Baselines3")
    options = layout.options(policy_class, {key: x for key, x in policy_kwargs.items() if key not in TRAINING_ONLY})
    if issubclass(policy_class, ActorCriticPolicy):  # the algorithm passes this itself
        options["use_sde"] = use_sde
    parameters = inspect.signature(policy_class.__init__).parameters
    if "optimizer_class" in parameters:
        options["optimizer_class"] = _no_optimizer
    schedule = [] if is_ars(policy_class) else [lambda _: 0.0]
    policy = policy_class(_convert_space(observation_space), _convert_space(action_space), *schedule, **options)
    layout.add_layers(policy, policy_kwargs)
    return policy


def _no_optimizer(*args: Any, **kwargs: Any) -> None:
    """Making a real optimizer imports torch's compiler, which takes seconds."""


def _fill(policy: Any, layout: OldLayout, name: str) -> None:
    try:
        missing, extra = policy.load_state_dict(layout.weights(policy), strict=False)
    except Exception as error:
        problem = plain(" ".join(str(error).split())[:300])
    else:
        if not missing and not extra:
            return
        problem = f"{quoted(missing[0])} is missing" if missing else f"{quoted(extra[0])} is left over"
    raise _misfit(problem, name)


def _misfit(problem: str, name: str) -> ModelError:
    fix = f"If you changed the network after making the model, {_LIVE}"
    return ModelError(f"the weights do not fit its policy: {problem}.", place=name, fix=fix)
