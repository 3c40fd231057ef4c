"""From a zip or a live model to a graph of its actor. torch is imported only once it is known to be needed."""

from __future__ import annotations

from typing import Any

from ...files.archive import Archive
from ...spec.model import Spec
from ...text import plain
from ..pytorch.extras import require
from ..source import Notes, Opened, Source, refuse_unused
from .saved_file import saved_version

_TASK = "Reading a Stable-Baselines3 zip"


def read(given: Opened, spec: Spec) -> Source | None:
    if given.form != "zip":
        return _read_live(given.content, spec)
    return _read_zip(given.content, spec) if {"data", "policy.pth"} <= given.content.names else None


def _read_zip(archive: Archive, spec: Spec) -> Source:
    refuse_unused(spec.checkpoint, "a Stable-Baselines3 model", "activation", "observation_key", "layers")
    saved, weights = archive.read("data"), archive.read("policy.pth")
    require("stable_baselines3", _TASK, "sb3")
    if b'"sb3_contrib.' in saved:
        require("sb3_contrib", _TASK, "sb3")
    from ..pytorch.isolation import undisturbed
    from .actor import convert
    from .loading import load_policy
    from .training import beside_zip

    notes = Notes(files=[archive.path])
    with undisturbed():
        policy, attributes = load_policy(saved, weights, archive, notes)
        training = beside_zip(archive.path, attributes, policy.observation_space, spec, notes)
        return convert(policy, policy.predict, training, spec, notes, plain(archive.path.name), saved_version(archive))


def _read_live(model: Any, spec: Spec) -> Source:
    """`model` is an algorithm, or its policy alone."""
    refuse_unused(
        spec.checkpoint, "a live Stable-Baselines3 model", "activation", "observation_key", "layers", "config"
    )
    from stable_baselines3 import __version__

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
        return convert(policy, predict, of_live_model(model, spec, notes), spec, notes, "the model", __version__)
