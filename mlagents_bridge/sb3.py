"""A Stable-Baselines3 callback that writes a Unity-ready model during training."""

from __future__ import annotations

import contextlib
import logging
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mlagents_bridge

from .errors import AgentError, MissingExtraError, SpecError
from .files.writing import cannot_write, require_file_name
from .pipeline.destination import check_out
from .pipeline.options import choose_target
from .text import plain, quoted

try:
    from stable_baselines3.common.callbacks import BaseCallback
except ModuleNotFoundError as error:
    raise MissingExtraError("UnityExportCallback", "stable-baselines3", "sb3") from error

if TYPE_CHECKING:
    from .spec.model import Spec

__all__ = ["UnityExportCallback"]

_STEPS = "{steps}"
_log = logging.getLogger("mlagents_bridge")


class UnityExportCallback(BaseCallback):
    """Adapt the model that is training, and write it to `path`.

    In `model.learn(callback=...)`, the file is written when training ends. With `save_freq`, it is also written after
    every `save_freq` calls of `env.step`, as in CheckpointCallback. You can also give this callback to another one, as
    in `EvalCallback(callback_on_new_best=...)`. The file is then written whenever the other callback calls this one.

    `{steps}` in `path` becomes the number of timesteps. Without it, each export replaces the last. The other arguments
    are those of `mlagents_bridge.adapt`. A path that cannot be written, or a spec or agent that does not fit the model,
    raises BridgeError before the first step. If an export fails later, the logger "mlagents_bridge" gets a warning and
    training goes on. `last_path` is the latest file that was written.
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
        _check_placeholders(Path(path))
        self.last_path: Path | None = None
        self._path, self._save_freq = os.fspath(path), save_freq
        self._spec = mlagents_bridge.Spec.load(spec)
        self._options: dict[str, Any] = {"agent": agent, "behavior": behavior, "target": target, "sample": sample}
        self._said: set[str] = set()
        self._tried: object = None

    def _init_callback(self) -> None:
        """Unlike `_on_training_start`, this also reaches EvalCallback's `callback_on_new_best`."""
        if self._tried is self.model:  # some scripts call learn() many times
            return
        _check_writable(Path(self._path))
        target = self._options["target"] or choose_target(self._spec, Path(self._path))[0]
        options: dict[str, Any] = self._options | {"target": target}  # the trial lies outside the Unity project
        try:
            with tempfile.TemporaryDirectory() as folder:
                mlagents_bridge.adapt(self.model, Path(folder, "trial.onnx"), self._spec, **options)
        except (SpecError, AgentError):
            raise
        except Exception as error:  # the cause may be weights that are not trained yet
            _log.warning("%s: a trial export before training failed: %s", plain(self._path), error)
        self._tried = self.model

    def _on_step(self) -> bool:
        due = self.n_calls % self._save_freq == 0 if self._save_freq else self.parent is not None
        if due:
            self._export()
        return True

    def _on_training_end(self) -> None:
        if self.parent is None:
            self._export()

    def _export(self) -> None:
        path = Path(self._path.replace(_STEPS, str(self.model.num_timesteps)))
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


def _check_placeholders(path: Path) -> None:
    """A folder that exists may have braces in its name."""
    for part in (path, *path.parents):
        if {"{", "}"} & set(part.name.replace(_STEPS, "")) and not os.path.isdir(part):
            fix = f"Write {_STEPS} where the number of timesteps belongs, and use no other braces."
            raise cannot_write(path, f"{quoted(part.name)} has a placeholder that is not known", fix)


def _check_writable(path: Path) -> None:
    """If a folder is named after the steps, the place where it will be made is checked."""
    first = next((part for part in reversed(path.parents) if _STEPS in part.name), path)
    with contextlib.suppress(OSError, ValueError):  # check_out names the cause
        first.parent.mkdir(parents=True, exist_ok=True)
    check_out(first if first == path else first.with_name(f"{first.name}.onnx"), None)
