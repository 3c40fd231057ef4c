"""Warn where a state dict shows that its network is not the chain that was built from it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from ...spec.model import Spec
from ...spec.steps import Simple
from ...spec.tree import shown
from ..source import Notes
from .submodules import BATCH_NORM, LINEAR, LOOSE, UNKNOWN, Submodule
from .weights import Weights

_ADAPT = "adapt the module itself in Python, with mlagents_bridge.adapt."


def doubt_chain(
    weights: Weights, chain: Sequence[Submodule], parts: Sequence[Submodule], modules: Collection[str], notes: Notes
) -> None:
    if part := next(_skipped(weights, chain, parts), None):
        fix = f"If the actor uses it, add it to checkpoint.layers, or {_ADAPT}"
        problem = f"{part} is left out, though it lies among the chosen layers."
        notes.warn("doubtful-chain", problem, place=weights.name, fix=fix)
    if part := next(_without_activation(chain, modules), None):
        problem = f"the activation is applied after {shown(part.name)}, but its Sequential has none there."
        notes.warn("doubtful-chain", problem, place=weights.name, fix=f"If the actor has none there, {_ADAPT}")


def doubt_last_step(weights: Weights, last: Submodule, weightless: Collection[str], spec: Spec, notes: Notes) -> None:
    """Many actors end in a tanh, which leaves a trace in the file only if it is part of a Sequential."""
    if any(isinstance(step, Simple) for step in (spec.continuous.then if spec.continuous else ())):
        return
    line = "add `actions: {continuous: {then: [tanh]}}` to the spec."
    if after := _follower(last, weightless):
        problem = f"the last layer is followed by {shown(after)}, a module without weights that the model leaves out."
        notes.warn("doubtful-chain", problem, place=weights.name, fix=f"If it is a Tanh, {line}")
    else:
        notes.note("assumed", "No activation follows the last layer.", fix=f"If your actor ends in tanh, {line}")


def _follower(layer: Submodule, modules: Collection[str]) -> str | None:
    """The name of the next module in the layer's Sequential."""
    name = f"{layer.family}{(layer.index or 0) + 1}"
    return name if layer.index is not None and name in modules else None


def _skipped(weights: Weights, chain: Sequence[Submodule], parts: Sequence[Submodule]) -> Iterator[Submodule]:
    used, parents = set(chain), {layer.parent for layer in chain}
    hidden = {chain[0].inputs, *(layer.size for layer in chain[:-1])}
    positions = [at for at, part in enumerate(parts) if part in used]
    families = {layer.family for layer in chain}
    for at, part in enumerate(parts):
        if part in used or part.kind in (LOOSE, UNKNOWN) or part.seems_critic:
            continue
        if part.kind == LINEAR:
            is_between = positions[0] < at < positions[-1] and part.family in families
            if is_between and part.inputs == part.size and part.size in hidden:
                yield part
        elif part.is_norm:
            if part.parent in parents and part.size in hidden and _was_used(weights, part):
                yield part
        elif any(f"{parent}.".startswith(f"{part.parent}.") or not part.parent for parent in parents):
            yield part


def _was_used(weights: Weights, norm: Submodule) -> bool:
    """People often leave an unused BatchNorm in their class. Its numbers then stay as torch made them."""
    return bool(weights.arrays()[f"{norm.name}.{'running_mean' if norm.kind == BATCH_NORM else 'bias'}"].any())


def _without_activation(chain: Sequence[Submodule], modules: Collection[str]) -> Iterator[Submodule]:
    """A ModuleList holds no activations at all, so only a list that holds some shows where one is missing."""
    pairs = [(a, b) for a, b in pairwise(chain) if a.index is not None]
    steps = {a: b.index - (a.index or 0) for a, b in pairs if b.index is not None and a.parent == b.parent}
    with_activations = {a.parent for a, step in steps.items() if step > 1}
    for a, b in pairs:
        is_bare = steps[a] == 1 if a in steps else bool(modules) and not _follower(a, modules)
        if is_bare and a.parent in with_activations and a.kind == b.kind == LINEAR:
            yield a
