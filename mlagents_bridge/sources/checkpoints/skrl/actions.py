"""What skrl's mixins make of a network's output. No file of skrl records the action space."""

from __future__ import annotations

import numpy as np

from ....errors import SpecError
from ....spec.model import Continuous, Discrete, Selection, Spec
from ....spec.steps import Clip
from ....spec.tree import shown
from ...settings import Settings
from ...source import Notes, TrainedActions
from .. import agreement
from ..network import Vector
from ..weights import Weights
from .expressions import unsupported
from .files import LOG_STD

_CLASSES = _GAUSSIAN, _MULTIVARIATE, _DETERMINISTIC, _CATEGORICAL, _MULTI_CATEGORICAL = (
    "GaussianMixin",
    "MultivariateGaussianMixin",
    "DeterministicMixin",
    "CategoricalMixin",
    "MultiCategoricalMixin",
)
_LOG_STD_RANGE = (-20.0, 2.0)
_SMALLEST_PROBABILITY = 1e-30


def described(
    x: Vector, weights: Weights, model: Settings, is_squashed: bool, spec: Spec, notes: Notes
) -> TrainedActions:
    """`model` is the policy's section of the YAML. `is_squashed`: whether its output goes through tanh."""
    word = model.text("class", _GAUSSIAN)
    if (kind := next((name for name in _CLASSES if name.lower() == word.lower()), None)) is None:
        raise unsupported(model, "class", f"is {shown(word)}, which is not one of {', '.join(_CLASSES)}")
    if (kind in (_GAUSSIAN, _MULTIVARIATE)) != (LOG_STD in weights):
        raise model.mismatch("class", f"is {kind}, but the checkpoint has {'a' if LOG_STD in weights else 'no'} std")
    if model.keys[-1] == "q_network":
        return discrete(x, "q_values", (x.size,))
    if kind in (_CATEGORICAL, _MULTI_CATEGORICAL):
        if not model.switch("unnormalized_log_prob", True):  # weights in proportion to the probabilities
            x = x.op("Max", _SMALLEST_PROBABILITY).op("Log")
        return discrete(x, "logits", (x.size,) if kind == _CATEGORICAL else _branches(x.size, weights, spec))
    clip = _clip(model, kind, is_squashed, spec, notes)
    if clip and model.switch("clip_mean_actions") and {len(clip.low), len(clip.high)} <= {1, x.size}:
        low, high = (np.clip(end, -3e38, 3e38).astype(np.float32) for end in (clip.low, clip.high))
        x = x.op("Max", low).op("Min", high)
    std = None if kind == _DETERMINISTIC else _std(weights.take(LOG_STD, x.size), _log_std_range(model))
    if std and kind == _MULTIVARIATE:
        _refuse_sampling(std, model, spec)
        std = None
    return TrainedActions(Continuous((Selection(x.output("mean")),), std=std, then=(clip,) if clip else ()), x.size)


def undescribed_gaussian(mean: Vector, log_std: np.ndarray, notes: Notes) -> TrainedActions:
    if not _LOG_STD_RANGE[0] <= log_std.min() <= log_std.max() <= _LOG_STD_RANGE[1]:
        fix = "If your class has other limits, set actions.continuous.std."
        notes.note("assumed", "The log of the std is limited to -20..2, which is skrl's default.", fix=fix)
    return TrainedActions(Continuous((Selection(mean.output("mean")),), std=_std(log_std, _LOG_STD_RANGE)), mean.size)


def discrete(x: Vector, kind: str, branches: tuple[int, ...]) -> TrainedActions:
    return TrainedActions(discrete=Discrete((Selection(x.output(kind)),), kind), branches=branches)


def _branches(size: int, weights: Weights, spec: Spec) -> tuple[int, ...]:
    stated = spec.agent.branches
    if not stated or sum(stated) != size:
        found = f"the agent's {list(stated)} do not" if stated else "the checkpoint does not record their sizes"
        raise SpecError(
            f"{weights.name} has discrete branches whose sizes add up to {size}, but {found}.",
            place=spec.agent.place if stated else weights.name,
            fix="Put the sizes of the MultiDiscrete space in the spec, as in agent: {branches: [3, 2]}.",
        )
    return stated


def _log_std_range(model: Settings) -> tuple[float, float]:
    if not model.switch("clip_log_std", True):
        return -np.inf, np.inf
    keys = ("min_log_std", "max_log_std")
    ends = {key: [model.text(key, str(default))] for key, default in zip(keys, _LOG_STD_RANGE, strict=True)}
    as_lists = Settings(model.path, {".".join(model.keys): ends}, (".".join(model.keys),))  # these may be negative
    low, high = (end for key in keys for end in as_lists.numbers(key) or ())
    return low, high


def _std(log_std: np.ndarray, limits: tuple[float, float]) -> tuple[float, ...]:
    return tuple(np.exp(np.clip(np.clip(log_std.astype(np.float64), *limits), -40, 40)).tolist())


def _refuse_sampling(std: tuple[float, ...], model: Settings, spec: Spec) -> None:
    """Older versions give the variance to torch where it expects the std."""
    stated = spec.continuous or Continuous()
    if spec.sample and stated.std is None and stated.log_std is None:
        new, old = (f"[{', '.join(f'{value**power:.6g}' for value in std)}]" for power in (1, 2))
        raise model.refuse(
            "class",
            f"is {_MULTIVARIATE}, whose noise depends on skrl's version, and the files do not show the version",
            f"Leave out --sample, or set actions.continuous.std: to {new} from skrl 2.1.1 on, and to {old} before.",
            "missing-settings",
        )


def _clip(model: Settings, kind: str, is_squashed: bool, spec: Spec, notes: Notes) -> Clip | None:
    """skrl's own clip, if it has one. Only the spec can give the bounds, as its first step."""
    clips_mean = model.switch("clip_mean_actions")
    agent = Settings(model.path, model.root, ("agent",))
    explores = agent.get("exploration_noise") or agent.section("exploration").get("noise")  # DDPG and TD3 then clip
    if clips_mean or model.switch("clip_actions"):
        place = model.place("clip_mean_actions" if clips_mean else "clip_actions")
    elif explores not in (None, "None"):
        place = agent.place("exploration_noise" if agent.get("exploration_noise") else "exploration.noise")
    else:
        agreement.note_unclipped(notes)
        return None
    steps = spec.continuous.then if spec.continuous else ()
    if steps and isinstance(clip := steps[0], Clip):
        notes.note("action-bounds", "Actions are clipped as the spec says. skrl does not save its bounds.")
        return clip
    clips_greedy = clips_mean or (kind == _DETERMINISTIC and model.switch("clip_actions"))
    problem = f"{place} shows that training clipped the actions, but the model does not: skrl does not save the bounds."
    fix = (
        "Start actions.continuous.then with the bounds of the action space, as in {clip: [-1, 1]}. If it had none, as "
        "is usual in Isaac Lab, write {clip: [-.inf, .inf]}."
    )
    if is_squashed and not clips_greedy and not spec.sample:  # skrl's own greedy action is not clipped either
        notes.note("action-bounds", problem, fix=fix)
    else:
        notes.warn("missing-bounds", problem, place=place, fix=fix)
    return None
