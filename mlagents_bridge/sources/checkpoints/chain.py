"""Build a chain of Linear layers from weights that say nothing else about their network."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

import numpy as np

from ...errors import ModelError, SpecError
from ...spec.model import Checkpoint, Spec
from ...spec.writer import flow
from ...text import listed, plain
from ..source import Notes
from . import layers
from .chain_doubts import doubt_chain, doubt_last_step
from .layers import Activation
from .network import Network, Vector
from .submodules import LINEAR, LOOSE, Submodule, chains, chosen, is_in_order, sizes, submodules
from .weights import Weights

_AFTER_THE_CHAIN = re.compile(r"(^|[._])((log_?)?std|sigma)(_param(eter)?)?$|action_(scale|bias)$")


def build_chain(
    weights: Weights,
    spec: Spec,
    notes: Notes,
    net: Network,
    first: Activation = lambda x: x,
    modules: Collection[str] = (),
) -> Vector:
    """The last layer's result for the input "obs", which passes through `first`. Other weights stay in `weights`.

    `modules` has the names of all submodules, those without weights too, if the file records them.
    """
    parts, stated = submodules(weights), spec.checkpoint
    chain = parts if stated.layers is None else chosen(parts, stated.layers, stated.place)
    chain = [part for part in chain if part.kind != LOOSE]
    _refuse_other_layers(weights, chain, stated)
    if stated.activation is None or (stated.layers is None and not _is_one_chain(parts)):
        raise _open_choices(weights, parts, stated)
    activation = layers.stated_activation(stated, layers.TORCH)
    steps = _with_activations(weights, chain, modules)
    doubt_chain(weights, chain, parts, modules, notes)
    if not (spec.discrete or spec.agent.branches):
        doubt_last_step(weights, chain[-1], set(modules) - {part.name for part in parts}, spec, notes)
    x = first(net.input("obs", chain[0].inputs or chain[0].size))
    used = set(chain)
    _note_chain(steps, x.size, stated.activation.lower(), [part for part in parts if part not in used], notes)
    for step in steps:
        x = activation(x) if step is None else _layer(weights, step, x, stated)
    return x


def _no_chain(weights: Weights, problem: str) -> ModelError:
    problem = f"{weights.name} holds no plain chain of Linear layers: {problem}."
    return ModelError(problem, "unknown-architecture", place=weights.name, fix=weights.way_out)


def _refuse_other_layers(weights: Weights, chain: Sequence[Submodule], stated: Checkpoint) -> None:
    others = [part for part in chain if part.kind != LINEAR and not part.is_norm]
    if stated.layers is None:  # a critic may be anything
        others = [part for part in others if not part.seems_critic]
    if others:
        raise _no_chain(weights, f"it has {', '.join(map(str, others[:3]))}")
    if not any(part.kind == LINEAR for part in chain):
        raise _no_chain(weights, "no layer has a weight of two axes")


def _is_one_chain(parts: Sequence[Submodule]) -> bool:
    found = chains(parts)
    loose = [part for part in parts if part.kind != LINEAR and not part.is_norm]
    return len(found) == 1 and is_in_order(found[0]) and all(_AFTER_THE_CHAIN.search(part.name) for part in loose)


def _open_choices(weights: Weights, parts: Sequence[Submodule], stated: Checkpoint) -> SpecError:
    """Both questions are asked at once."""
    lines: list[str] = []
    example: dict[str, object] = {"activation": stated.activation or "NAME"}  # a real name would get pasted as it is
    fix = "" if stated.activation else "Replace NAME with the activation that you used, such as relu, tanh or elu."
    if stated.layers is None and not _is_one_chain(parts):
        found = sorted(chains(parts), key=lambda chain: (chain[0].seems_critic, -len(chain)))
        lines = ["The weights do not show which layers make the actor, or in which order. These fit together:"]
        lines += [f"  {flow(_names(chain, parts))}  # {sizes(chain)}" for chain in found[:6]]
        example["layers"] = _names(found[0], parts)
        fix += " Name the actor's layers in the order in which it uses them."
    if stated.activation is None:
        lines.insert(0, "No file says which activation follows the layers.")
    return SpecError(
        "\n".join([f"{weights.name} is a state dict, which holds only weights.", *lines]),
        "open-choice",
        place=weights.name,
        fix=f"Add a line like this to a spec file, and pass that file as --spec:\n  checkpoint: {flow(example)}\n"
        + fix.strip(),
    )


def _names(chain: Sequence[Submodule], parts: Sequence[Submodule]) -> list[str]:
    """A whole Sequential goes by its own name, which takes in its normalisation layers too."""
    names: list[str] = []
    for layer in chain[:20]:
        siblings = (part for part in parts if part.kind == LINEAR and part.name.startswith(f"{layer.parent}."))
        is_whole = layer.parent and layer.index is not None and set(siblings) <= set(chain)
        names.append((layer.parent if is_whole else layer.name)[:200])
    return list(dict.fromkeys(names))


def _with_activations(weights: Weights, chain: Sequence[Submodule], modules: Collection[str]) -> list[Submodule | None]:
    """None stands for the activation. Only the numbering in a Sequential shows on which side of a norm it is."""
    steps: list[Submodule | None] = []
    for before, layer, after in zip([None, *chain], chain, [*chain[1:], None], strict=False):
        if layer.kind == LINEAR:
            steps += [layer, None] if after and after.kind == LINEAR else [layer]
            continue
        gap_before, gap_after = _distance(before, layer), _distance(layer, after)
        if gap_after is None and layer.index is not None:
            gap_after = 2 if f"{layer.parent}.{layer.index + 1}" in modules else 1
        between_layers = before and after and before.kind == after.kind == LINEAR
        if before is None and _distance(layer, after) == 1:
            steps.append(layer)
        elif between_layers and gap_before and gap_after and (gap_before == 1) != (gap_after == 1):
            steps += [layer, None] if gap_before == 1 else [None, layer]
        else:
            raise _no_chain(weights, f"it does not show whether {layer} comes before or after the activation")
    return steps


def _distance(first: Submodule | None, second: Submodule | None) -> int | None:
    """How much later in the same Sequential `second` comes."""
    if not first or not second or first.parent != second.parent or first.index is None or second.index is None:
        return None
    return second.index - first.index if second.index > first.index else None


def _layer(weights: Weights, layer: Submodule, x: Vector, stated: Checkpoint) -> Vector:
    if (takes := layer.inputs or layer.size) != x.size:
        problem = f"{layer} takes {takes} values, but the layer before it gives {x.size}."
        fix = f"Check the order of checkpoint.layers. If the network branches or joins:\n{weights.way_out}"
        raise SpecError(problem, place=stated.place, fix=fix)
    if layer.is_norm:
        return layers.norm(weights, layer.name, x)
    prefix = f"{layer.name}." if layer.name else ""
    weight, has_bias = weights.take(f"{prefix}weight", layer.size, x.size), f"{prefix}bias" in weights
    return x.dense(weight, weights.take(f"{prefix}bias", layer.size) if has_bias else np.zeros(layer.size, np.float32))


def _note_chain(
    steps: Sequence[Submodule | None], size: int, activation: str, left_out: Sequence[Submodule], notes: Notes
) -> None:
    words = [f'"{step.name[:80]}" ({step.kind}, {step.size})' if step else activation for step in steps[:60]]
    notes.note("chain", plain(f"The network was built as: {size} inputs -> {' -> '.join(words)}."))
    if left_out:
        notes.note("chain", f"These weights were left out: {listed((part.name[:80] for part in left_out), most=20)}.")
    notes.note(
        "assumed",
        "The policy is this chain of layers and nothing more. Its weights alone cannot confirm that.",
        fix="To confirm it, record a few episodes in Python and add --against RECORDING.",
    )
