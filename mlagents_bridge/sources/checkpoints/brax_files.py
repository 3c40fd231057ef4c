"""Read the arrays that Brax and MuJoCo Playground save, in a pickle or in an Orbax folder."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ... import limits
from ...errors import ModelError
from ...files.pickles import StandIn, read_pickle
from ...spec.tree import shown
from ...text import plain
from ..source import Notes
from .orbax import METADATA, read_arrays

_PARTS = ("normalizer_params", "policy_params", "value_params")
_MOST_ARRAYS = 10_000


@dataclass(frozen=True)
class BraxArrays:
    """`arrays` has dotted names: "0.mean.state" for the normaliser, "1.params.hidden_0.kernel" for the policy."""

    path: Path
    arrays: dict[str, Any]
    has_value_network: bool
    notes: Notes


def load_pickle(data: bytes, path: Path) -> BraxArrays:
    content = read_pickle(data, path.name)
    if isinstance(content, dict) and _PARTS[1] in content:
        content = [content[key] for key in _PARTS if key in content]
    if not isinstance(content, (tuple, list)) or len(content) not in (2, 3) or "mean" not in _children(content[0]):
        kind = content.name if isinstance(content, StandIn) else type(content).__name__
        if kind.endswith("VecNormalize"):
            problem = f"{plain(path.name)} holds only VecNormalize's statistics."
            raise ModelError(problem, place=plain(path.name), fix="Give the model's zip instead.")
        raise _not_brax(path, f"a pickle of a {shown(kind)}")
    parts = list(content)
    if {"policy", "value"} <= (both := _children(parts[1])).keys():  # PPONetworkParams
        parts[1:] = both["policy"], both["value"]
    normalizer = {key: value for key, value in _children(parts[0]).items() if key in ("mean", "std")}
    arrays = _flatten({"0": normalizer, "1": parts[1]}, path)
    return BraxArrays(path, arrays, len(parts) == 3, Notes(files=[path]))


def load_folder(path: Path) -> BraxArrays | None:
    """Read an Orbax folder, or the latest of those inside `path`. Returns None if there is no such folder."""
    notes = Notes()
    if not (path / METADATA).is_file():
        found = [file.parent for pattern in ("*/", "checkpoints/*/") for file in path.glob(pattern + METADATA)]
        steps = [folder for folder in found if folder.name.isdecimal()]
        if not steps:
            if (path / "manifest.ocdbt").exists() or (path / "_CHECKPOINT_METADATA").exists():
                problem = f"{plain(path)} is an Orbax folder without its {METADATA}."
                raise ModelError(problem, place=plain(path), fix="Copy the whole folder.")
            return None
        path = max(steps, key=lambda folder: (int(folder.name), folder.name))
        chosen = f"Step {int(path.name):,} is used, since it is the latest of {len(steps)}."
        notes.note("latest-step", chosen, place=plain(path.parent.name), fix="For another step, give its folder.")
    path = Path(path).resolve()
    arrays, roots = read_arrays(path, ("0.mean", "0.std", "1"))
    if not any(name.startswith("0.mean") for name in arrays):
        raise _not_brax(path, "an Orbax folder")
    notes.files += sorted(file for file in path.rglob("*") if file.is_file())
    if any(name.startswith("1.policy.") for name in arrays):  # PPONetworkParams
        kept = {name: array for name, array in arrays.items() if not name.startswith("1.value.")}
        return BraxArrays(
            path, {name.replace("1.policy.", "1.", 1): array for name, array in kept.items()}, True, notes
        )
    return BraxArrays(path, arrays, "2" in roots, notes)


def _children(node: Any) -> dict[Any, Any]:
    if isinstance(node, StandIn):  # flax's FrozenDict is made from its dictionary; other classes have attributes
        node = node.args[0] if node.name.endswith(".FrozenDict") and node.args else node.fields
    return node if isinstance(node, dict) else {}


def _flatten(tree: dict[str, Any], path: Path) -> dict[str, Any]:
    arrays, pending, visits = {}, [(name, node, 0) for name, node in tree.items()], 0
    while pending:
        name, node, depth = pending.pop()
        children = _children(node)
        visits += len(children)
        if depth > limits.NESTING or visits > _MOST_ARRAYS or not all(isinstance(key, str) for key in children):
            raise _not_brax(path, "a pickle")
        if not children:
            arrays[name] = node
        pending += [(f"{name}.{key[:200]}", child, depth + 1) for key, child in children.items()]
    return dict(sorted(arrays.items()))


def _not_brax(path: Path, kind: str) -> ModelError:
    problem = f"{plain(path.name)} is {kind}, but it does not hold a normaliser and a policy as Brax saves them."
    fix = "Give the checkpoint that Brax saved, or export the policy to ONNX."
    return ModelError(problem, place=plain(path.name), fix=fix)
