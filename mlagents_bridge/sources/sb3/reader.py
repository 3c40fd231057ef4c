"""From a zip or a live model to a graph of its actor. torch is imported only once it is known to be needed."""

from __future__ import annotations

import importlib
from typing import Any

from ...errors import MissingExtraError, ModelError
from ...files.archive import Archive
from ...spec.model import Spec
from ...text import plain, reason
from ..source import Notes, Opened, Source, refuse_unused

_CPU_TORCH = "On Linux, install a CPU build of torch first, or pip will fetch several gigabytes of CUDA libraries."


def read(given: Opened, spec: Spec) -> Source | None:
    if given.form != "zip":
        return _read_live(given.content, spec)
    return _read_zip(given.content, spec) if {"data", "policy.pth"} <= given.content.names else None


def _read_zip(archive: Archive, spec: Spec) -> Source:
    refuse_unused(spec.checkpoint, "a Stable-Baselines3 model", "activation", "observation_key", "layers")
    saved, weights = archive.read("data"), archive.read("policy.pth")
    _require("stable_baselines3")
    if b'"sb3_contrib.' in saved:
        _require("sb3_contrib")
    from ..pytorch.isolation import undisturbed
    from .actor import convert
    from .loading import load_policy
    from .training import beside_zip

    notes = Notes(files=[archive.path])
    with undisturbed():
        policy, attributes = load_policy(saved, weights, archive, notes)
        training = beside_zip(archive.path, attributes, policy.observation_space, spec, notes)
        return convert(policy, policy.predict, training, spec, notes, plain(archive.path.name))


def _read_live(model: Any, spec: Spec) -> Source:
    """`model` is an algorithm, or its policy alone."""
    refuse_unused(
        spec.checkpoint, "a live Stable-Baselines3 model", "activation", "observation_key", "layers", "config"
    )
    from ..pytorch.isolation import private_copy, undisturbed
    from .actor import convert
    from .training import of_live_model

    notes = Notes()
    with undisturbed():
        policy = private_copy(getattr(model, "policy", model))
        predict = policy.predict
        if hasattr(model, "policy"):  # predict switches a policy's mode, so it gets a model that holds the copy
            stand_in = object.__new__(type(model))
            vars(stand_in).update(vars(model), policy=policy)
            predict = stand_in.predict
        return convert(policy, predict, of_live_model(model, spec, notes), spec, notes, "the model")


def _require(package: str) -> None:
    try:
        importlib.import_module(package)
    except ModuleNotFoundError as error:
        missing = (error.name or package).replace("_", "-")
        raise MissingExtraError("Reading a Stable-Baselines3 zip", missing, "sb3", _CPU_TORCH) from None
    except Exception as error:
        raise ModelError(
            f"{package} is installed, but cannot be imported: {reason(error)}.", fix="Reinstall it."
        ) from None
