"""The submodules that a state dict's names and shapes show, and the ones that the spec chooses."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from ...errors import SpecError
from ...files.pickles import DictWithState
from ...spec.tree import shown
from ...text import listed
from .weights import Weights

LINEAR, BATCH_NORM, LAYER_NORM = "Linear", "BatchNorm", "LayerNorm"
UNKNOWN, LOOSE = "unknown layer", "tensor"
_LONGEST_NAME = 500
_BATCH_NORM_KEYS = {"weight", "bias", "running_mean", "running_var"}
_LAYER_KEY = re.compile(r"(in_proj_)?(weight|bias)(_\w+)?|running_(mean|var)|num_batches_tracked")
_OF_CRITIC = re.compile(r"critic|value|target|(^|[._])(vf|qf?\d?|v)($|[._])", re.IGNORECASE)


@dataclass(frozen=True)
class Submodule:
    """One layer's weights, or a single tensor that belongs to no layer. Only a Linear has `inputs`."""

    name: str
    kind: str
    size: int = 0
    inputs: int = 0

    @property
    def parent(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def index(self) -> int | None:
        """Its position in a Sequential or a ModuleList."""
        last = self.name.rpartition(".")[2]
        return int(last) if re.fullmatch(r"[0-9]{1,6}", last) else None

    @property
    def family(self) -> str:
        """What it shares with the layers that differ from it only by a last number, as fc1 does from fc2."""
        return self.name.rstrip("0123456789")

    @property
    def is_norm(self) -> bool:
        return self.kind in (BATCH_NORM, LAYER_NORM)

    @property
    def seems_critic(self) -> bool:
        return bool(_OF_CRITIC.search(self.name))

    def __str__(self) -> str:
        return f"{shown(self.name)} ({self.kind})"


def submodules(weights: Weights) -> list[Submodule]:
    """In the order of the file, which is the order in which the module made them."""
    groups: dict[tuple[str, bool], dict[str, tuple[int, ...]]] = {}
    for key, array in weights.arrays().items():
        name, _, leaf = key.rpartition(".")
        is_layer = bool(_LAYER_KEY.fullmatch(leaf))
        groups.setdefault((name if is_layer else key, is_layer), {})[leaf] = array.shape
    return [_layer(name, shapes) if is_layer else Submodule(name, LOOSE) for (name, is_layer), shapes in groups.items()]


def _layer(name: str, shapes: dict[str, tuple[int, ...]]) -> Submodule:
    weight, keys = shapes.get("weight", ()), set(shapes) - {"num_batches_tracked"}
    if len(weight) == 2 and keys <= {"weight", "bias"}:
        return Submodule(name, LINEAR, *weight)
    if len(weight) == 1 and keys in (_BATCH_NORM_KEYS, {"weight", "bias"}):
        return Submodule(name, BATCH_NORM if "running_mean" in keys else LAYER_NORM, weight[0])
    if len(weight) > 2:
        return Submodule(name, "convolution")
    if any(key.startswith("weight_hh") for key in keys):
        return Submodule(name, "recurrent layer")
    return Submodule(name, "attention" if "in_proj_weight" in keys else UNKNOWN)


def module_names(node: object) -> list[str]:
    """Those of all submodules, with or without weights, which torch saves with a state dict as `_metadata`."""
    saved = node.state.get("_metadata") if isinstance(node, DictWithState) else None
    return list(filter(is_name, saved)) if isinstance(saved, dict) else []


def is_name(key: object) -> bool:
    return isinstance(key, str) and len(key) <= _LONGEST_NAME


def chosen(parts: Sequence[Submodule], words: Sequence[str], place: str) -> list[Submodule]:
    """The layers that `checkpoint.layers` names."""
    layers = [part for part in parts if part.kind != LOOSE]
    found: list[Submodule] = []
    for word in words:
        found += _named(layers, word.removesuffix(".weight"), place)
        if len(found) > len(layers):
            raise SpecError("checkpoint.layers names a layer twice.", place=place, fix="Name each layer once.")
    return found


def _named(layers: Sequence[Submodule], word: str, place: str) -> list[Submodule]:
    """The start of a name may be left out, such as DataParallel's "module.", if the rest is unique."""
    whole = f".{word.rstrip('.')}."
    owners: dict[str, list[Submodule]] = {}
    for layer in layers:
        start, found, _ = f".{layer.name}.".partition(whole)
        if found:
            owners.setdefault(f"{start}{whole}".strip("."), []).append(layer)
    if whole.strip(".") in owners:
        return owners[whole.strip(".")]
    if len(owners) > 1:
        problem = f"{shown(word)} in checkpoint.layers may mean any of {listed((x[:80] for x in owners), most=6)}."
        raise SpecError(problem, place=place, fix="Write the whole name.")
    if named := next(iter(owners.values()), None) or [layer for layer in layers if layer.name.startswith(word)]:
        return named
    fix = f"Its layers are {listed((layer.name[:80] for layer in layers), most=20)}."
    raise SpecError(f"checkpoint.layers names {shown(word)}, which the checkpoint does not have.", place=place, fix=fix)


def chains(parts: Sequence[Submodule]) -> list[list[Submodule]]:
    """The Linear layers, cut wherever one does not take what the one before it gives."""
    found: list[list[Submodule]] = []
    for layer in (part for part in parts if part.kind == LINEAR):
        if not found or found[-1][-1].size != layer.inputs or found[-1][-1].seems_critic != layer.seems_critic:
            found.append([])
        found[-1].append(layer)
    return found


def is_in_order(chain: Sequence[Submodule]) -> bool:
    """False if the file has fc3 before fc2, so that its order need not be the order of use."""
    numbered = [(part.family, part.name[len(part.family) :].zfill(8)) for part in chain]
    return all(a[0] != b[0] or a[1] < b[1] for a, b in pairwise(numbered))


def sizes(chain: Sequence[Submodule]) -> str:
    return " -> ".join(map(str, [chain[0].inputs, *(layer.size for layer in chain[:20])]))
