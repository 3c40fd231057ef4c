"""A Stable-Baselines3 callback that writes a Unity-ready model during training."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mlagents_bridge

from .errors import MissingExtraError
from .text import plain

try:
    from stable_baselines3.common.callbacks import BaseCallback
except ModuleNotFoundError as error:
    raise MissingExtraError("UnityExportCallback", "stable-baselines3", "sb3") from error

if TYPE_CHECKING:
    from .spec.model import Spec

__all__ = ["UnityExportCallback"]

_log = logging.getLogger("mlagents_bridge")


class UnityExportCallback(BaseCallback):
    """Adapt the model that is training, and write it to `path`.

    In `model.learn(callback=...)` it writes when training ends, and with `save_freq` also every `save_freq` calls of
    `env.step`, as CheckpointCallback counts them. Given to another callback, such as
    `EvalCallback(callback_on_new_best=...)`, it writes whenever that one calls it.

    `{steps}` in `path` becomes the number of timesteps; without it each export replaces the last. The other arguments
    are those of `mlagents_bridge.adapt`. A failed export is a warning on the logger "mlagents_bridge", and training
    goes on. `last_path` is the latest file that was written.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        spec: Spec | Mapping[str, Any] | str | os.PathLike[str] | None = None,
        *,
        save_freq: int | None = None,
        agent: str | os.PathLike[str] | None = None,
        behavior: str | None = None,
        target: str | None = None,
        sample: bool | None = None,
    ) -> None:
        super().__init__()
        if save_freq is not None and save_freq < 1:
            raise ValueError(f"save_freq must be 1 or more, not {save_freq}.")
        self.last_path: Path | None = None
        self._path, self._save_freq = os.fspath(path), save_freq
        self._spec = mlagents_bridge.Spec.load(spec)  # a mistake in it shows now, and not after hours of training
        self._options: dict[str, Any] = {"agent": agent, "behavior": behavior, "target": target, "sample": sample}
        self._said: set[str] = set()

    def _on_step(self) -> bool:
        due = self.n_calls % self._save_freq == 0 if self._save_freq else self.parent is not None
        if due:
            self._export()
        return True

    def _on_training_end(self) -> None:
        if self.parent is None:
            self._export()

    def _export(self) -> None:
        path = Path(self._path.replace("{steps}", str(self.model.num_timesteps)))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            report = mlagents_bridge.adapt(self.model, path, self._spec, **self._options)
        except Exception as error:  # the training is worth more than any one export
            _log.warning("%s was not written: %s", plain(path), error)
            return
        self.last_path = path
        for finding in report.findings:
            if finding.level != "note" and finding.message not in self._said:
                self._said.add(finding.message)
                _log.warning("%s: %s", plain(path), finding.message)
