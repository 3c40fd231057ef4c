"""Refusals. A message gives the place, what was found and the way out."""

from __future__ import annotations


def joined(problem: str, place: str = "", fix: str = "") -> str:
    """A whole message. It starts with the place, and a problem of several lines has its fix on a line of its own."""
    text = problem if problem.startswith(place) else f"{place}: {problem}"
    return text + ("\n" if "\n" in problem else " ") + fix if fix else text


class BridgeError(Exception):
    """The input was refused. `code` is stable. `str(error)` is for people, and includes `place` and `fix`."""

    code = "refused"

    def __init__(self, message: str, code: str | None = None, *, place: str = "", fix: str = "") -> None:
        super().__init__(joined(message, place, fix))
        self.problem, self.place, self.fix = message, place, fix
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


class RecordingError(BridgeError):
    """A recording cannot be read or made, or does not fit the model."""

    code = "bad-recording"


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
        fix = f'In the mlagents_bridge folder, run: pip install ".[{extra}]"' + (f"\n{advice}" if advice else "")
        super().__init__(f"{task} needs {package}, which is not installed.", fix=fix)
