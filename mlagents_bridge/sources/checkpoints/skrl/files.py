"""Recognise what skrl saves: one file for an agent or a team of them, or one file for each part (store_separately)."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ....errors import ModelError, SpecError
from ....files.archive import Archive
from ....files.pickles import read_pickle
from ....spec.model import Checkpoint
from ....text import listed, plain
from ...source import Notes
from ..torch_file import load_torch_file, pickle_member
from ..weights import Weights

IN_PYTHON = 'Adapt the policy in Python, as "Other networks" in docs/frameworks/skrl.md shows.'
_PREPROCESSORS = OF_OBSERVATIONS, OF_STATES, OF_SHARED_STATES = (
    "observation_preprocessor",
    "state_preprocessor",
    "shared_state_preprocessor",  # skrl 1's name for the one of MAPPO's critic
)
LOG_STD = "log_std_parameter"
_VALUE_HEADS = ("value_layer.", "value_net.")  # of a model that the policy and the value share
_LOG_STD_COPIES = ("_log_std", "_g_log_std", "_mg_log_std")  # skrl 1 saves one if clip_log_std is off
_ACTORS = ("policy", "q_network")
MODEL = re.compile(r"(?:target_)?(?:policy|q_network|value|critic(?:_[12])?|discriminator)")
_PART = re.compile(rf"{MODEL.pattern}|(?:[a-z]+_)?optimizer|(?:amp_|shared_)?(?:observation|state|value)_preprocessor")
_PART_FILE = re.compile(rf"(?P<before>(?:.*?_)??)(?P<part>{_PART.pattern})(?P<after>(?:_[0-9_-]+)?\.pt)")
_STATISTICS = {"running_mean", "running_variance", "current_count"}


@dataclass(frozen=True)
class SavedAgent:
    """`parts` has the state dicts of one agent, by skrl's names for them."""

    path: Path
    parts: dict[Any, Any]
    is_whole: bool = True  # false if each part has a file of its own
    in_team: bool = False

    @property
    def role(self) -> str:
        return next(role for role in _ACTORS if role in self.parts)

    @property
    def is_surely_skrl(self) -> bool:
        """Other people also save a dictionary with a "policy" in it."""
        return _has_skrl_names(self.parts[self.role]) or any(key in self.parts for key in _PREPROCESSORS)

    def weights(self, part: str) -> Weights:
        weights = Weights(self.parts[part], self.path.name, IN_PYTHON)
        weights.discard(*_VALUE_HEADS, *_LOG_STD_COPIES)
        return weights


def find_agent(content: Any, path: Path, stated: Checkpoint, notes: Notes) -> SavedAgent | None:
    """None if skrl cannot have saved this."""
    if not isinstance(content, dict) or not content:
        return None
    if _is_agent(content):
        return SavedAgent(path, content)
    is_team = all(isinstance(name, str) and _is_agent(parts) for name, parts in content.items())
    if is_team and any(SavedAgent(path, parts).is_surely_skrl for parts in content.values()):
        return SavedAgent(path, content[_member(list(content), path, stated)], in_team=True)
    return _from_separate_files(content, path, notes) if _is_state_dict(content) else None


def refuse_jax(data: bytes, path: Path) -> None:
    """With JAX, skrl pickles a dictionary of Flax's bytes, or one such dictionary for each agent."""
    content = read_pickle(data, path.name) if re.search(b"policy|q_network", data[:200]) else None
    agents = [content, *content.values()] if isinstance(content, dict) else []
    if any(isinstance(parts, dict) and isinstance(parts.get(role), bytes) for parts in agents for role in _ACTORS):
        raise ModelError(
            f"{plain(path.name)} was saved by skrl with JAX. Only skrl's PyTorch checkpoints can be read.",
            "unknown-architecture",
            place=plain(path.name),
            fix='Copy its weights into a torch module, as "JAX" in docs/frameworks/skrl.md explains.',
        )


def _is_state_dict(content: Any) -> bool:
    return isinstance(content, dict) and all(isinstance(value, np.ndarray) for value in content.values())


def _has_skrl_names(state: dict[Any, Any]) -> bool:
    return any(isinstance(key, str) and re.search(rf"_container\.[0-9]+\.weight$|^{LOG_STD}$", key) for key in state)


def _is_agent(parts: Any) -> bool:
    role = next((role for role in _ACTORS if role in parts), None) if isinstance(parts, dict) else None
    if role is None or not isinstance(parts[role], dict):
        return False
    is_usual = all(isinstance(key, str) and _PART.fullmatch(key) for key in parts)
    return is_usual or _has_skrl_names(parts[role]) or any(key in parts for key in _PREPROCESSORS)


def _member(names: list[str], path: Path, stated: Checkpoint) -> str:
    """The agents' names are the keys of the environment's observations."""
    chosen = stated.observation_key or (names[0] if len(names) == 1 else None)
    if chosen is None or chosen not in names:
        raise SpecError(
            f"{plain(path.name)} holds a policy for each of the agents {listed(name[:80] for name in names)}.",
            place=plain(path.name),
            fix=f"Choose one in the spec, as in checkpoint: {{observation_key: {listed([names[0][:80]])}}}.",
        )
    return chosen


def _from_separate_files(state: dict[Any, Any], path: Path, notes: Notes) -> SavedAgent | None:
    """The files are named like policy_800.pt or best_policy.pt. In a team, the agent's name comes before the part."""
    named = _PART_FILE.fullmatch(path.name)
    if state.keys() == _STATISTICS or (named and named["part"] not in _ACTORS and _has_skrl_names(state)):
        what = named["part"] if named and named["part"] not in _ACTORS else "preprocessor"
        problem = f"{plain(path.name)} holds only the {what} of an skrl agent."
        fix = "Give the file of the policy, or of the q_network, from the same folder."
        raise ModelError(problem, place=plain(path.name), fix=fix)
    if named is None or named["part"] not in _ACTORS:
        return SavedAgent(path, {"policy": state}, is_whole=False) if _has_skrl_names(state) else None
    parts = {named["part"]: state}
    for part in _PREPROCESSORS:
        if (beside := path.with_name(named["before"] + part + named["after"])).is_file():
            notes.files.append(beside)
            parts[part] = _load(beside)
    return SavedAgent(path, parts, is_whole=False, in_team=named["before"] not in ("", "best_"))


def _load(path: Path) -> Any:
    with Archive(path) as archive:
        if member := pickle_member(archive):
            return load_torch_file(archive, member)
    raise ModelError(f"{plain(path.name)} was not saved by torch.", place=plain(path.name), fix="Copy it again.")
