"""Refusals. A message gives the place, what was found and the way out."""

from __future__ import annotations


class BridgeError(Exception):
    """The input was refused. `code` is stable; the message is for people."""

    code = "refused"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class SpecError(BridgeError):
    """The spec cannot be read, contradicts the policy, or leaves a choice open."""

    code = "bad-spec"


class ModelError(BridgeError):
    """A model or checkpoint cannot be read."""

    code = "bad-model"


class AgentError(BridgeError):
    """Unity's side (a prefab, scene, recording or running player) cannot be read."""

    code = "bad-agent"


class CompileError(BridgeError):
    """The policy does something that Unity's engines cannot be made to do."""

    code = "cannot-compile"


class ProofError(BridgeError):
    """The result does not act like the source, or could not be compared with it."""

    code = "proof-failed"


class OutputError(BridgeError):
    """The result cannot be written."""

    code = "cannot-write"


class LimitError(BridgeError):
    """The input is past one of the limits in `limits.py`."""

    code = "over-limit"


class MissingExtraError(BridgeError):
    """An optional dependency is not installed."""

    code = "missing-extra"

    def __init__(self, task: str, package: str, extra: str, advice: str = "") -> None:
        super().__init__(
            f"{task} needs {package}, which is not installed. In the mlagents_bridge folder, run: "
            f'pip install ".[{extra}]"' + (f"\n{advice}" if advice else "")
        )
