"""Turn a policy that Stable-Baselines3 1.x saved into one of today's classes that acts the same.

Where the weights show which layout a file has, they decide. The version decides only what they cannot show.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import torch
from stable_baselines3.common.torch_layers import MlpExtractor, create_mlp

_SHARED = re.compile(r"mlp_extractor\.shared_net\.(\d+)\.(.+)")
_OWN = re.compile(r"mlp_extractor\.(policy_net|value_net)\.(\d+)\.(.+)")
_HIDDEN = re.compile(r"mlp_extractor\.|actor\.latent_pi\.|(actor\.mu|q_net\.q_net|quantile_net\.quantile_net)\.2\.")


@dataclass(frozen=True)
class OldLayout:
    """`version` is the first two numbers of the release that saved the file. Before 0.9, none was recorded."""

    state: dict[str, Any]
    version: tuple[int, ...]

    def options(self, policy_class: type, saved: dict[str, Any]) -> dict[str, Any]:
        """The saved arguments of the policy, as today's class takes them."""
        options = {key: value for key, value in saved.items() if key != "sde_net_arch"}
        layers = options.get("net_arch")
        if isinstance(layers, list) and (own := next((x for x in layers if isinstance(x, dict)), None)) is not None:
            shared = layers[: layers.index(own)]  # actor and critic each get a copy of these
            options["net_arch"] = own | {part: [*shared, *own.get(part, [])] for part in ("pi", "vf")}
        is_standard = policy_class.__module__.startswith(("stable_baselines3.", "sb3_contrib."))
        if layers is None and is_standard and not is_ars(policy_class) and not any(map(_HIDDEN.match, self.state)):
            options["net_arch"] = []  # once the default after a CNN, or after the user's own extractor
        return options

    def add_layers(self, policy: Any, saved: dict[str, Any]) -> None:
        """Those that today's class no longer builds. Call `join_noise_layers` once they have their weights."""
        actor, layers = getattr(policy, "actor", policy), saved.get("sde_net_arch")
        if layers is not None and getattr(actor, "use_sde", False) and self.version < (1, 3):  # later, it was ignored
            sizes = [actor.features_dim, *layers]
            actor.sde_features_extractor = torch.nn.Sequential(*create_mlp(sizes[0], -1, layers, actor.activation_fn))
            actor.log_std = torch.nn.Parameter(torch.zeros(sizes[-1], actor.log_std.shape[1]))
        is_ars_mlp = is_ars(type(policy)) and type(policy).__name__ == "ARSPolicy"
        if is_ars_mlp and (1, 4) <= self.version < (1, 7) and not policy.squash_output:
            policy.action_net.append(torch.nn.Tanh())  # it ignored squash_output here. An argmax is the same with it.

    def weights(self, policy: Any) -> dict[str, Any]:
        """The saved weights under today's names."""
        state = dict(self.state)
        if is_ars(type(policy)):  # before 1.7, a linear policy's layer was not in a list
            state = {re.sub(r"^action_net\.(weight|bias)$", r"action_net.0.\1", key): x for key, x in state.items()}
        if type(getattr(policy, "mlp_extractor", None)) is MlpExtractor:
            state = _unshared(state)
        if not hasattr(getattr(policy, "actor", policy), "sde_features_extractor"):  # PPO made it even without gSDE
            state = {key: value for key, value in state.items() if not key.startswith("sde_features_extractor.")}
        if self.version < (0, 10) and policy.features_extractor is None:  # another name for the actor's
            state = {key: value for key, value in state.items() if not key.startswith("features_extractor.")}
        if hasattr(policy, "pi_features_extractor") and policy.share_features_extractor:  # aliases since 1.7
            shared = {key: value for key, value in state.items() if key.startswith("features_extractor.")}
            state = {f"{part}_{key}": value for key, value in shared.items() for part in ("pi", "vf")} | state
        return state


def is_ars(policy_class: type) -> bool:
    return policy_class.__module__.startswith("sb3_contrib.ars")


def _unshared(state: dict[str, Any]) -> dict[str, Any]:
    """Before 1.8, actor and critic could share their first layers. Each of those is followed by its activation."""
    count = len({int(found[1]) // 2 for key in state if (found := _SHARED.fullmatch(key))})
    moved: dict[str, Any] = {}
    for key, value in state.items():
        if found := _SHARED.fullmatch(key):
            moved |= {f"mlp_extractor.{net}.{found[1]}.{found[2]}": value for net in ("policy_net", "value_net")}
        elif found := _OWN.fullmatch(key):
            moved[f"mlp_extractor.{found[1]}.{int(found[2]) + 2 * count}.{found[3]}"] = value
        else:
            moved[key] = value
    return moved


def restore_order(policy: Any, weights: bytes) -> None:
    """The entries of a Dict observation are joined in the order of a ModuleDict, and old torch sorted its keys.

    policy.pth lists the path of every module in the order that it had, as a pickled string after its length.
    """
    for path, modules in list(policy.named_modules()):
        if isinstance(modules, torch.nn.ModuleDict):
            paths = {key: f"{path}.{key}".encode() for key in modules}
            places = {key: weights.find(len(text).to_bytes(4, "little") + text) for key, text in paths.items()}
            for key in sorted(places, key=places.__getitem__) if -1 not in places.values() else ():
                modules[key] = modules.pop(key)  # moves it to the end


def join_noise_layers(policy: Any) -> None:
    """Before 1.3, gSDE's noise could have layers of its own. Today, the noise and the mean take the same features.

    So both get both kinds of feature. The mean gives the noise's a weight of 0, and the noise does so with the mean's.
    """
    actor = getattr(policy, "actor", policy)
    if not isinstance(noise := getattr(actor, "sde_features_extractor", None), torch.nn.Sequential):
        return
    if actor is policy:
        actor.mlp_extractor.policy_net, mean = _SideBySide(actor.mlp_extractor.policy_net, noise), actor.action_net
    else:
        actor.latent_pi, mean = _SideBySide(actor.latent_pi, noise), actor.mu
    last = next(layer for layer in mean.modules() if isinstance(layer, torch.nn.Linear))
    pad = torch.nn.functional.pad
    last.weight.data = pad(last.weight.data, (0, len(actor.log_std)))
    actor.log_std.data = pad(actor.log_std.data, (0, 0, last.in_features, 0), value=-1000.0)  # whose exp is 0
    actor.action_dist.latent_sde_dim = len(actor.log_std)


class _SideBySide(torch.nn.Module):
    def __init__(self, first: Any, second: Any) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, features: Any) -> Any:
        return torch.cat([self.first(features), self.second(features)], 1)
