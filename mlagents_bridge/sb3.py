"""A Stable-Baselines3 callback that writes a Unity-ready model during training."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mlagents_bridge

from .errors import MissingExtraError
from .files.writing import require_file_name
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

    In `model.learn(callback=...)`, the file is written when training ends. With `save_freq`, it is also written after
    every `save_freq` calls of `env.step`, as in CheckpointCallback. You can also give this callback to another one, as
    in `EvalCallback(callback_on_new_best=...)`. The file is then written whenever the other callback calls this one.

    `{steps}` in `path` becomes the number of timesteps. Without it, each export replaces the last. The other arguments
    are those of `mlagents_bridge.adapt`. If an export fails, the logger "mlagents_bridge" gets a warning and training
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
        require_file_name(path)  # like a mistake in the spec, this should show now and not after hours of training
        self.last_path: Path | None = None
        self._path, self._save_freq = os.fspath(path), save_freq
        self._spec = mlagents_bridge.Spec.load(spec)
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
