"""A plain state dict, alone or among the other things that a training script saved."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from ... import limits
from ...errors import LimitError, ModelError, SpecError
from ...files.pickles import StandIn
from ...spec.model import Spec
from ...spec.steps import Normalize, Offset, Rescale, Scale, Simple
from ...spec.tree import shown
from ...spec.writer import flow
from ...text import listed, plain
from ..source import Notes, Opened, Source, refuse_unused
from .chain import build_chain
from .network import Network
from .submodules import is_name, module_names
from .weights import Weights

_ADAPT_THE_MODULE = """Build the network in Python, load its weights, and adapt the module:
  actor = Actor(...)  # your own class
  actor.load_state_dict(torch.load(PATH, map_location="cpu"))
  mlagents_bridge.adapt(actor, "Agent.onnx", {"agent": {"sensors": [[8]]}})  # with your observation's size"""
_STATISTIC = re.compile(r"norm|rms|scaler|preprocessor|running_mean|(obs|state|input)\w*[._](mean|mu|loc)|^mean$|loc$")


def read(given: Opened, spec: Spec) -> Source | None:
    name, stated = plain(given.path.name), spec.checkpoint
    arrays, modules = _flatten(given.content, name)
    if not any(key.rpartition(".")[2].startswith("weight") for key in arrays):
        return None
    refuse_unused(stated, "a plain state dict", "config", "observation_key")
    if stated.normalize:
        fix = "Give the input obs a `normalize` step under `inputs` instead."
        raise SpecError("checkpoint.normalize cannot add a normaliser to a state dict.", place=stated.place, fix=fix)
    notes, net, weights = Notes(files=[given.path]), Network(), Weights(arrays, name, _ADAPT_THE_MODULE)
    x = build_chain(weights, spec, notes, net, modules=modules)
    x.output("output")
    model = net.finish()
    _doubt_normalizer(weights, (model.inputs[0].shape or (0,))[-1], spec, notes)
    _doubt_bounds(weights, x.size, spec, notes)
    return Source(name, "torch state dict", model, notes)


def _flatten(content: Any, name: str) -> tuple[dict[str, np.ndarray], set[str]]:
    """The arrays by dotted name, and the names of the submodules."""
    arrays: dict[str, np.ndarray] = {}
    modules: set[str] = set()
    pending, visits = [("", content, 0)], 0
    while pending and visits < limits.PICKLE_STEPS and len(arrays) < limits.STATE_DICT_TENSORS:
        prefix, node, depth = pending.pop()
        if isinstance(node, np.ndarray):
            arrays[prefix[:-1].replace("_orig_mod.", "")] = node
        elif isinstance(node, StandIn) and "_modules" in node.fields and not arrays:
            raise _whole_module(name, node)
        elif depth < limits.NESTING and (children := _children(node)):
            visits += len(children) + len(saved := module_names(node))
            modules.update(f"{prefix}{key}".replace("_orig_mod.", "") for key in saved)
            pending += [(f"{prefix}{key}.", child, depth + 1) for key, child in reversed(children)]
    if pending:
        problem = f"{name} holds too much for a state dict. The limit is {limits.STATE_DICT_TENSORS:,} tensors."
        raise LimitError(problem, place=name, fix="Save the actor's state_dict() alone.")
    return arrays, modules


def _children(node: Any) -> list[tuple[str | int, Any]]:
    """An optimiser's state and lists of scores hold no layers."""
    if isinstance(node, (list, tuple)):
        return list(enumerate(node)) if node and isinstance(node[0], dict) and len(node) < 100 else []
    if not isinstance(node, dict) or "param_groups" in node:
        return []
    return [(key, child) for key, child in node.items() if isinstance(key, int) or is_name(key)]


def _whole_module(name: str, module: StandIn) -> ModelError:
    return ModelError(
        f"{name} holds a whole module of the class {shown(module.name)}, and only that class's code says what it does.",
        place=name,
        fix="If you trust the file, run this where the class can be imported:\n"
        '  actor = torch.load(PATH, map_location="cpu", weights_only=False)\n'
        '  mlagents_bridge.adapt(actor, "Agent.onnx", {"agent": {"sensors": [[8]]}})  # with your observation\'s size',
    )


def _doubt_normalizer(weights: Weights, size: int | None, spec: Spec, notes: Notes) -> None:
    steps = [step for feed in spec.inputs.values() for step in feed.steps()]
    if spec.checkpoint.normalize is False or any(isinstance(step, (Normalize, Offset)) for step in steps):
        return
    fitting = [key for key, array in weights.arrays().items() if array.size == size == max(array.shape, default=1)]
    if found := [key for key in fitting if _STATISTIC.search(key.lower()) and "action" not in key]:
        notes.warn(
            "not-normalized",
            f"it has statistics that fit the observation ({listed((key[:80] for key in found), most=3)}), but the "
            "model does not use them, since the file does not say how.",
            place=weights.name,
            fix="Put their numbers in a `normalize` step for the input obs, or adapt the module itself in Python. "
            "If training did not use them, set checkpoint.normalize to false.",
        )


def _doubt_bounds(weights: Weights, size: int, spec: Spec, notes: Notes) -> None:
    """CleanRL's SAC, TD3 and DDPG give tanh(x) * action_scale + action_bias."""
    floats = [(key, array) for key, array in weights.arrays().items() if array.dtype.kind == "f"]
    found = {key.rpartition(".")[2]: array.ravel() for key, array in reversed(floats) if "action_" in key}
    scale, bias = found.get("action_scale"), found.get("action_bias")
    if scale is None or bias is None or not {len(scale), len(bias)} <= {1, size} or not np.isfinite(scale + bias).all():
        return
    low, high = (tuple(float(f"{end:.7g}") for end in ends) for ends in (bias - scale, bias + scale))
    ways: list[tuple[Any, ...]] = [(Rescale(low, high),), (Scale(tuple(scale)), Offset(tuple(bias)))]
    ways += [] if bias.any() else [(Scale(tuple(scale)),)] + ([] if (scale != 1).any() else [()])
    steps = spec.continuous.then if spec.continuous else ()
    if steps[:1] != (Simple("tanh"),) or not any(_starts_with(steps[1:], way) for way in ways):
        line = flow({"continuous": {"then": [Simple("tanh"), Rescale(low, high)]}})
        problem = "action_scale and action_bias show that training squashed and rescaled the actions."
        fix = f"The spec does not do the same. Start with these steps: `actions: {line}`."
        notes.warn("missing-bounds", problem, place=weights.name, fix=fix)


def _starts_with(steps: tuple[Any, ...], wanted: tuple[Any, ...]) -> bool:
    def is_close(a: Any, b: Any) -> bool:
        pairs = [(value, getattr(b, key)) for key, value in vars(a).items() if key != "place"]
        return all((len(x) == len(y) or 1 in (len(x), len(y))) and np.allclose(x, y, 1e-3) for x, y in pairs)

    same = (type(a) is type(b) and is_close(a, b) for a, b in zip(steps, wanted, strict=False))
    return len(steps) >= len(wanted) and all(same)
