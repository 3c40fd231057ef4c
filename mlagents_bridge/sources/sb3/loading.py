"""Rebuild the policy in a zip. This runs the zip's pickles, as Stable-Baselines3's own `load` does.

Only the policy is rebuilt. So the algorithm need not be guessed, no replay buffer is allocated, and a schedule that
was pickled by another version of Python does no harm.
"""

from __future__ import annotations

import base64
import inspect
import io
import json
import pickle
import pickletools
import re
import sys
from typing import Any

import torch
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.vec_env.patch_gym import _convert_space

from ...errors import ModelError
from ...files.archive import Archive
from ...text import plain, quoted, reason

_NEEDED = ("policy_class", "policy_kwargs", "observation_space", "action_space")
_SAME_VERSIONS = "Adapt it with the versions of Python, numpy and Stable-Baselines3 that trained it."


def load_policy(saved: bytes, weights: bytes, archive: Archive) -> tuple[Any, dict[str, Any]]:
    """The policy in evaluation mode, and the model's attributes with their pickles unopened."""
    name = plain(archive.path.name)
    try:
        attributes = json.loads(saved)
        entries = {key: attributes[key] for key in _NEEDED}
        state = torch.load(io.BytesIO(weights), map_location="cpu", weights_only=True)
    except Exception as error:
        raise archive.damaged(f"{type(error).__name__}: {reason(error)}") from None
    parts = {key: _unpickle(entry, key, archive) for key, entry in entries.items()}
    try:
        policy = _build(**parts, use_sde=bool(attributes.get("use_sde")))
    except Exception as error:
        raise ModelError(f"the policy cannot be rebuilt: {reason(error)}.", place=name, fix=_SAME_VERSIONS) from None
    _fill(policy, state, name)
    policy.set_training_mode(False)
    return policy, attributes


def _unpickle(entry: Any, key: str, archive: Archive) -> Any:
    if not isinstance(entry, dict) or ":serialized:" not in entry:
        return entry
    try:
        data = base64.b64decode(entry[":serialized:"])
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
                fix="Install that module. If it is your own code, put its folder on PYTHONPATH, or call "
                "mlagents_bridge.adapt(model, ...) in your training script.",
            ) from None
        raise ModelError(f"its {key} cannot be loaded: {reason(error)}.", place=name, fix=_SAME_VERSIONS) from None


def _refuse_foreign_bytecode(data: bytes, key: str, archive: Archive) -> None:
    """A class from the training script is pickled as bytecode, which crashes any other version of Python."""
    if "system_info.txt" not in archive.names or not any(text == "CodeType" for _, text, _ in pickletools.genops(data)):
        return
    trained = re.search(rb"Python: (\d+\.\d+)", archive.read("system_info.txt"))
    running = f"{sys.version_info.major}.{sys.version_info.minor}"
    if trained and (version := trained[1].decode()) != running:
        problem = f"its {key} holds code that was compiled by Python {version}, and this is Python {running}."
        raise ModelError(problem, place=plain(archive.path.name), fix=f"Adapt it with Python {version}.")


def _build(policy_class: Any, policy_kwargs: Any, observation_space: Any, action_space: Any, use_sde: bool) -> Any:
    if not issubclass(policy_class, BasePolicy):
        raise TypeError(f"{policy_class.__name__} is not a torch policy of Stable-Baselines3")
    options = {key: value for key, value in policy_kwargs.items() if key != "device"}
    layers = options.get("net_arch")
    if isinstance(layers, list) and layers and isinstance(layers[0], dict):  # as saved before 1.8
        options["net_arch"] = layers[0]
    if issubclass(policy_class, ActorCriticPolicy):  # the algorithm passes this itself
        options["use_sde"] = use_sde
    parameters = inspect.signature(policy_class.__init__).parameters
    if "optimizer_class" in parameters:
        options["optimizer_class"] = _no_optimizer
    schedule = [] if policy_class.__module__.startswith("sb3_contrib.ars") else [lambda _: 0.0]
    return policy_class(_convert_space(observation_space), _convert_space(action_space), *schedule, **options)


def _no_optimizer(*args: Any, **kwargs: Any) -> None:
    """Making a real optimizer imports torch's compiler, which takes seconds."""


def _fill(policy: Any, state: Any, name: str) -> None:
    try:
        state = {key.removeprefix("_orig_mod."): value for key, value in state.items()}  # left by torch.compile
        missing, extra = policy.load_state_dict(state, strict=False)
    except Exception as error:
        problem = plain(" ".join(str(error).split())[:300])
    else:
        if getattr(policy, "share_features_extractor", False):  # saves from before 1.7 lack these aliases
            missing = [key for key in missing if not key.startswith(("pi_features_", "vf_features_"))]
        if not missing and not extra:
            return
        problem = f"{quoted(missing[0])} is missing" if missing else f"{quoted(extra[0])} is left over"
    raise ModelError(
        f"the weights do not fit its policy: {problem}.",
        place=name,
        fix="If you changed the network after making the model, call mlagents_bridge.adapt(model, ...) in your "
        "training script.",
    )
