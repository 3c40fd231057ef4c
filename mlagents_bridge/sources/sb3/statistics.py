"""Choose a model's VecNormalize statistics. A file's name only suggests them; what the model records decides."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import ModelError, SpecError
from ...spec.model import Spec
from ...spec.steps import Normalize
from ...spec.vecnormalize import VecNormalize, read_vecnormalize
from ...text import plain
from .. import statistics_files as files
from ..source import Notes
from .belonging import Belonging, judge
from .last_step import LastStep

_SET_IT = "Set checkpoint.normalize to the file that VecNormalize.save wrote, or to false if only rewards were scaled."
IF_NORMALIZED = "If it did, set checkpoint.normalize to the file that VecNormalize.save wrote."


@dataclass(frozen=True)
class StatisticsChooser:
    """`path` is None for a live model. `used` is what the model or its settings say about VecNormalize, if anything."""

    path: Path | None
    space: Any
    last: LastStep
    used: bool | None
    spec: Spec
    notes: Notes

    @property
    def _model(self) -> str:
        return plain(self.path.name) if self.path else "the model"

    def choose(self) -> VecNormalize | None:
        stated = self.spec.checkpoint.normalize
        if stated is False:
            self.notes.note("not-normalized", "Training did not normalise observations, as checkpoint.normalize says.")
            return None
        if isinstance(stated, Path):
            return self._use(stated, read_vecnormalize(stated))
        usual = files.usual_files(self.path) if self.path else []
        if self.last.normalized is False and not stated:
            self._note_unused(usual)
            return None
        first = read_vecnormalize(usual[0]) if usual else None
        if first is None or not self._is_surely_its_own(usual[0], first):
            for path, other in self._others(usual):
                if self._judge(path, other).level == "proven":
                    return self._use(path, other)
        if first is None:
            self._explain_absence()
            return None
        if self.used is False and not stated and self._judge(usual[0], first).level != "proven":
            self._note_unused(usual)
            return None
        return self._use(usual[0], first)

    def _is_surely_its_own(self, path: Path, statistics: VecNormalize) -> bool:
        level = self._judge(path, statistics).level
        return level == "proven" or (level == "plausible" and self._is_of_callback(path))

    def _is_of_callback(self, path: Path) -> bool:
        return self.path is not None and any(path.absolute() in files.of_callback(x) for x in files.places(self.path))

    def _judge(self, path: Path, statistics: VecNormalize) -> Belonging:
        return judge(statistics, self.last, self.space, self._is_of_callback(path))

    def _others(self, usual: list[Path]) -> list[tuple[Path, VecNormalize]]:
        """With many checkpoints in one folder, those whose names have the model's steps are tried first."""
        if self.path is None or (self._is_by_hand() and not usual):
            return []
        nearby = sorted(files.nearby_files(self.path), key=lambda path: f"{self.last.steps:.0f}" not in path.name)
        return list(files.readable(path for path in dict.fromkeys([*usual, *nearby]) if path not in usual[:1]))

    def _shown(self, path: Path) -> str:
        return plain(files.from_model(path, self.path) if self.path else path.name)

    def _is_by_hand(self) -> bool:
        return any(isinstance(step, Normalize) for feed in self.spec.inputs.values() for step in feed.steps())

    def _use(self, path: Path, statistics: VecNormalize) -> VecNormalize:
        (level, why), place = self._judge(path, statistics), self._shown(path)
        fix = "Set checkpoint.normalize to the file that was saved together with the model"
        fix += "." if self.last.normalized else ", or to false if training had no VecNormalize."
        if level == "foreign" and not self.spec.checkpoint.normalize:
            problem = f"{place} does not belong to {self._model}: {why}."
            fix += " To use this file anyway, set that key to true."
            raise ModelError(problem, "mismatched-settings", place=place, fix=fix)
        if level in ("foreign", "doubtful"):
            problem = f"The model is normalised with {place}, which may not belong to {self._model}: {why}."
            self.notes.warn("doubtful-statistics", problem, place=place, fix=fix)
        elif why:
            self.notes.note("assumed", f"{place} belongs to {self._model}, although {why}.", place=place)
        self.notes.files.append(path)
        return statistics.named(place)

    def _note_unused(self, usual: list[Path]) -> None:
        for path, _ in files.readable(usual[:1]):
            problem = f"{self._shown(path)} is from another run, because {self._model} was trained without it."
            fix = "To use it anyway, set checkpoint.normalize to true."
            self.notes.note("not-normalized", problem, place=self._shown(path), fix=fix)

    def _explain_absence(self) -> None:
        model, checkpoint = self._model, self.spec.checkpoint
        if checkpoint.normalize:
            raise SpecError(f"no VecNormalize statistics were found for {model}.", place=checkpoint.place, fix=_SET_IT)
        if self._is_by_hand() or self.used is False:
            return
        possible = (path for path, other in self._others([]) if self._judge(path, other).level == "plausible")
        other = next(possible, None)
        fix = f"{_SET_IT} The file may be {self._shown(other)}." if other else _SET_IT
        if self.used:
            problem = f"{model} was trained under VecNormalize, but its statistics were not found."
            raise ModelError(problem, place=model, fix=fix)
        if (value := self.last.outside(self.space)) is not None:
            problem = (
                f"{model} last saw the value {value:.3g}, which is outside its observation space. So training "
                "probably normalised observations, but no statistics were found."
            )
            self.notes.warn("not-normalized", problem, place=model, fix=fix)
        elif other:
            place, fix = self._shown(other), "If it belongs to this model, set checkpoint.normalize to its path."
            problem = f"{place} is not used, because nothing shows that it belongs to {model}."
            self.notes.warn("not-normalized", problem, place=place, fix=fix)
        elif self.path:
            self.notes.note("not-normalized", "Training did not normalise observations.", fix=IF_NORMALIZED)
