"""Name the files of the trainers that have no reader, and say how to adapt such a policy."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import ModelError
from ..files.archive import Archive
from ..files.pickles import StandIn, read_pickle
from ..spec.model import Spec
from ..text import plain
from .source import Opened


class _Route(NamedTuple):
    what: str  # follows the file's name
    fix: str


_PAGE = "See docs/frameworks/other-trainers.md."
_THE_REST = (
    "The spec must also give the steps after the last layer, such as tanh and the action bounds, and the normaliser "
    "if training used VecNormalize."
)
_RLLIB = _Route(
    "was saved by RLlib, whose checkpoints cannot be read directly.",
    "In Python, load the module with RLModule.from_checkpoint, set module.forward = module.forward_inference, and give "
    "it to mlagents_bridge.adapt. On the old API stack, export it with Policy.from_checkpoint and export_model. The "
    "spec must give the action bounds, and the normaliser if training used a MeanStdFilter.",
)
_SAMPLE_FACTORY = _Route(
    "was saved by Sample Factory, whose checkpoints cannot be read directly.",
    'In Python, build the network with create_actor_critic and load the checkpoint\'s "model" into it. Then give '
    "torch.onnx.export a module that calls its normalize_obs, forward_head, forward_core and forward_tail. Set the "
    "environment variable PYTORCH_JIT=0 for that export, and adapt the exported file.",
)
_KERAS_EXPORT = (
    'Run the model once on an observation, call model.export("policy.onnx", format="onnx") in Keras 3, and adapt that '
    "file."
)
_KERAS = _Route(
    "is a Keras model, which cannot be read directly.", f"Load it with keras.models.load_model. {_KERAS_EXPORT}"
)
_HDF5 = _Route(
    "is an HDF5 file, the format in which Keras saves a model or its weights. It cannot be read directly.",
    "Load a whole model with keras.models.load_model. For weights alone, build the model and call load_weights. "
    + _KERAS_EXPORT,
)
_SAVED_MODEL = _Route(
    "is a SavedModel of TensorFlow or Keras, which cannot be read directly.",
    "Install tf2onnx, and export the folder that holds saved_model.pb with `python -m tf2onnx.convert --saved-model "
    "FOLDER --output policy.onnx`. Then adapt that file.",
)
_SBX = _Route(
    "was saved by SBX (Stable-Baselines Jax), whose models cannot be read directly.",
    "In Python, load it with SBX, and copy the actor's layers from model.policy.actor_state.params into a torch "
    f"state dict. Then adapt that file. {_THE_REST}",
)
_SB2 = _Route(
    "was saved by Stable-Baselines 2, which uses TensorFlow. Its models cannot be read directly.",
    "Open the zip's member \"parameters\" with numpy.load, and copy the actor's layers into a torch state dict. Then "
    f"adapt that file. {_THE_REST}",
)
_SB2_PICKLE = _Route(_SB2.what, f'Load it with Stable-Baselines 2, and call model.save("model.zip"). {_SB2.fix}')
_SB3_FOLDER = _Route(
    "comes from a Stable-Baselines3 zip that was unpacked.",
    "Give the zip itself. To make it again, run `python -m zipfile -c model.zip data policy.pth` in the unpacked "
    "folder. If there is a vecnormalize.pkl, put the new zip beside it.",
)
_SB3_POLICY = _Route(
    "is a Stable-Baselines3 policy that was saved without its model.",
    "In Python, load it with its class, as in stable_baselines3.ppo.MlpPolicy.load(path), and give the result to "
    "mlagents_bridge.adapt. If training used VecNormalize, give its file as `checkpoint.normalize`.",
)
_SB3_ACTORS = (  # layers that only this policy has; the actor's layers; the default activation
    (("mlp_extractor.", "action_net."), "mlp_extractor.policy_net, action_net", "tanh"),
    (("actor.latent_pi.", "critic.qf0."), "actor.latent_pi, actor.mu", "relu"),
    (("actor.mu.", "critic.qf0."), "actor.mu", "relu"),
    (("q_net.q_net.", "q_net_target.q_net."), "q_net.q_net", "relu"),
    (("quantile_net.quantile_net.",), "", ""),
)
_MEMBERS = (  # of a folder or a zip
    ({"rllib_checkpoint.json"}, _RLLIB),
    ({"class_and_ctor_args.pkl"}, _RLLIB),
    ({"config.json", "model.weights.h5"}, _KERAS),
    ({"saved_model.pb"}, _SAVED_MODEL),
    ({"parameters", "parameter_list"}, _SB2),
)
_RUNS = (  # patterns in a run's folder
    ("checkpoint_*/rllib_checkpoint.json", _RLLIB),
    ("checkpoint_p0/*.pth", _SAMPLE_FACTORY),
)


def read(given: Opened, spec: Spec) -> None:
    """Raises if one of these trainers saved the policy."""
    if route := _route(given, spec):
        name = plain(Path(os.path.abspath(given.path)).name)
        raise ModelError(f"{name} {route.what}", place=name, fix=f"{route.fix} {_PAGE}")


def _route(given: Opened, spec: Spec) -> _Route | None:
    match given.form:
        case "folder":
            return _folder(given.path)
        case "zip":
            return _zip(given.content)
        case "pickle":
            return _pickle(given.content, given.path)
        case "torch file":
            return _torch_file(given.content, given.path, spec)
    return _tensorflow_file(given)


def _tensorflow_file(given: Opened) -> _Route:
    start = given.content
    if given.form == "hdf5":  # version 0 of the header, which Keras writes, has the file's size
        route, size = _HDF5, int.from_bytes(start[40:48], "little") if start[8:9] == b"\0" else 0
    else:  # the size of the graph, seven bits to a byte
        digits = start[3 : start.index(b"\n", 5)]
        route, size = _SAVED_MODEL, 3 + len(digits) + sum((byte & 127) << 7 * i for i, byte in enumerate(digits))
    if given.path.stat().st_size < size:
        name = plain(given.path.name)
        raise ModelError(f"{name} is damaged or cut short.", place=name, fix="Copy or save it again.")
    return route


def _by_members(names: Collection[str]) -> _Route | None:
    return next((route for members, route in _MEMBERS if members.issubset(names)), None)


def _folder(path: Path) -> _Route | None:
    if _is_unpacked_sb3(path):
        return _SB3_FOLDER
    if path.name.startswith("checkpoint_p") and path.with_name("config.json").is_file():
        return _SAMPLE_FACTORY
    return _by_members(os.listdir(path)) or next((route for pattern, route in _RUNS if any(path.glob(pattern))), None)


def _is_unpacked_sb3(folder: Path) -> bool:
    return (folder / "data").is_file() and (folder / "policy.pth").is_file()


def _zip(archive: Archive) -> _Route | None:
    if route := _by_members(archive.names):
        return route
    is_sbx = "data" in archive.names and re.search(rb"""(<class '|"__module__": ")sbx\.""", archive.read("data"))
    return _SBX if is_sbx else None


def _pickle(data: bytes, path: Path) -> _Route | None:
    content = read_pickle(data, path.name)
    is_rllib_part = path.name.endswith("state.pkl") and path.with_name("class_and_ctor_args.pkl").is_file()
    if is_rllib_part or b"ray.rllib." in data or any(".net.mlp." in key for key in _keys(content)):
        return _RLLIB
    return _SB2_PICKLE if isinstance(content, tuple) and b"stable_baselines." in data else None


def _torch_file(content: Any, path: Path, spec: Spec) -> _Route | None:
    keys = _keys(content)
    if isinstance(content, StandIn) and content.name.startswith("ray.rllib."):
        return _RLLIB
    if {"model", "train_step", "env_steps", "best_performance"}.issubset(keys):
        return _SAMPLE_FACTORY
    if spec.checkpoint.layers is not None:  # it is to be read as a plain state dict
        return None
    if {"state_dict", "data"} == set(keys) and "observation_space" in _keys(content["data"]):
        return _SB3_POLICY
    for marks, layers, activation in _SB3_ACTORS:
        if all(any(key.startswith(mark) for key in keys) for mark in marks):
            return _SB3_FOLDER if _is_unpacked_sb3(path.parent) else _sb3_weights(keys, layers, activation)
    return None


def _sb3_weights(keys: list[str], layers: str, activation: str) -> _Route:
    what = "holds the weights of a Stable-Baselines3 policy, without the settings that the model's zip has."
    fix = "Give the zip that model.save() wrote."
    if layers and not any("features_extractor." in key or key.startswith("lstm_") for key in keys):
        fix += (
            f" If it is lost, write `checkpoint: {{layers: [{layers}], activation: {activation}}}` in a spec, with "
            f"the activation from training if you changed it. {_THE_REST}"
        )
    else:
        fix += " If it is lost, create the model as in training, load the weights into model.policy, and save it."
    return _Route(what, fix)


def _keys(content: Any) -> list[str]:
    return [key for key in content if isinstance(key, str)] if isinstance(content, dict) else []
