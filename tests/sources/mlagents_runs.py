"""Checkpoints as mlagents-learn saves them, and their networks in numpy, for one agent."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.sources import saving

ENCODER = "network_body.observation_encoder"
BODY = "network_body._body_endoder"
GAUSSIAN = "action_model._continuous_distribution"
CONVOLUTIONS = {
    "simple": [(16, 8, 4), (32, 4, 2)],
    "nature_cnn": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
    "match3": [(35, 3, 1), (144, 3, 1)],
    "fully_connected": [],
}
UNITS, EMBEDDING = 6, 8


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def swish(x):
    return x * sigmoid(x)


def leaky(x):
    return np.maximum(x, 0.01 * x)


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def windows(x, kernel, stride):
    return sliding_window_view(x, (kernel, kernel), (1, 2))[:, ::stride, ::stride]


class Run:
    """Each weight is drawn when it is first used. `steps` has what the actor computes for `observations`."""

    def __init__(self, sensors, encoder="simple", normalize=False, memory=0, goals=(), layers=2, **actions):
        self.sensors, self.encoder, self.normalize, self.goals, self.layers = sensors, encoder, normalize, goals, layers
        self.continuous, self.branches = actions.get("continuous", 2), actions.get("branches", ())
        self.trainer = actions.get("trainer", "ppo")
        self.random, self.weights, self.memory = np.random.default_rng(0), {}, np.zeros(memory)
        self.observations = [self.random.normal(0, 2, (4, *shape)) for shape in sensors]
        for seen in self.observations:
            if seen.ndim == 3:
                seen[0], seen[1, 0], seen[2, -1] = 0, 0, 0.01  # no entity at all, padding, and what counts as padding
        self.steps = [self.decide(seen) for seen in zip(*self.observations, strict=True)]

    def __getitem__(self, key):
        return np.array([step[key] for step in self.steps])

    def weight(self, name, *shape):
        if name not in self.weights:
            self.weights[name] = self.random.normal(0, 1.2 / np.sqrt(np.prod(shape[1:])), shape).astype("f4")
        return self.weights[name]

    def linear(self, name, x, size):
        return x @ self.weight(f"{name}.weight", size, x.shape[-1]).T + self.weight(f"{name}.bias", size)

    def convolve(self, name, x, channels, kernel=3, stride=1, pad=0):
        seen = windows(np.pad(x, [(0, 0), (pad, pad), (pad, pad)]), kernel, stride)
        weight = self.weight(f"{name}.weight", channels, len(x), kernel, kernel)
        return np.einsum("chwij,ocij->ohw", seen, weight) + self.weight(f"{name}.bias", channels)[:, None, None]

    def image(self, name, x):
        if self.encoder != "resnet":
            for i, window in enumerate(CONVOLUTIONS[self.encoder]):
                x = leaky(self.convolve(f"{name}.conv_layers.{2 * i}", x, *window))
            return leaky(self.linear(f"{name}.dense.0", x.ravel(), UNITS))
        for first, channels in ((0, 16), (4, 32), (8, 32)):
            x = windows(self.convolve(f"{name}.sequential.{first}", x, channels, pad=1), 3, 2).max((3, 4))
            for block in (f"{name}.sequential.{first + i}.layers" for i in (2, 3)):
                inner = self.convolve(f"{block}.1", swish(x), channels, pad=1)
                x = x + self.convolve(f"{block}.3", swish(inner), channels, pad=1)
        return np.maximum(self.linear(f"{name}.dense", swish(x).ravel(), UNITS), 0)

    def vector(self, name, x):
        if not self.normalize:
            return x
        variance = self.weights[f"{name}.normalizer.running_variance"] = np.geomspace(5, 900, len(x), dtype="f4")
        self.weights[f"{name}.normalizer.normalization_steps"] = np.array(100, np.int64)
        return np.clip((x - self.weight(f"{name}.normalizer.running_mean", len(x))) / np.sqrt(variance / 100), -5, 5)

    def attention(self, buffers, others):
        own = (
            swish(self.linear(f"{ENCODER}.x_self_encoder.seq_layers.0", np.hstack(others), EMBEDDING)) if others else []
        )
        rows = [(name, row) for name, x in buffers.items() for row in x]
        x = [
            self.linear(f"{name}.self_ent_encoder.seq_layers.0", np.hstack([own, row]), EMBEDDING) for name, row in rows
        ]
        x = layer_norm(swish(np.array(x)))[[row @ row >= 0.01 for _, row in rows]]
        q, k, v = (self.linear(f"{ENCODER}.rsa.fc_{part}", x, EMBEDDING).reshape(-1, 4, 2) for part in "qkv")
        scores = np.exp(np.einsum("qhd,khd->hqk", q, k) / np.sqrt(EMBEDDING))
        mixed = np.einsum("hqk,khd->qhd", scores / scores.sum(-1, keepdims=True), v).reshape(-1, EMBEDDING)
        return layer_norm(x + self.linear(f"{ENCODER}.rsa.fc_out", mixed, EMBEDDING)).sum(0) / max(len(x), 1)

    def hidden(self, x, goal):
        for i in range(self.layers - bool(goal)):
            x = swish(self.linear(f"{BODY}.{'layers' if goal else 'seq_layers'}.{2 * i}", x, UNITS))
        if not goal:
            return x
        name, made = f"{BODY}.layers.{2 * self.layers - 2}", np.hstack(goal)
        for i in (0, 2):
            made = swish(self.linear(f"{name}.hypernet.{i}", made, UNITS))
        made = self.linear(f"{name}.hypernet.5", layer_norm(made), len(x) * UNITS)
        return swish(x @ made.reshape(len(x), UNITS) + self.weight(f"{name}.bias", UNITS))

    def lstm(self, x):
        (h, c), gates = np.split(self.memory, 2), 0
        for side, part in (("ih", x), ("hh", h)):
            gates += self.weight(f"network_body.lstm.lstm.weight_{side}_l0", 4 * len(h), len(part)) @ part
            gates += self.weight(f"network_body.lstm.lstm.bias_{side}_l0", 4 * len(h))
        admit, forget, candidate, emit = np.split(gates, 4)
        c = sigmoid(forget) * c + sigmoid(admit) * np.tanh(candidate)
        self.memory = np.hstack([sigmoid(emit) * np.tanh(c), c])
        return self.memory[: len(h)]

    def decide(self, seen):
        named = {f"{ENCODER}.processors.{i}": x for i, x in enumerate(seen)}
        encoded = {k: (self.image if x.ndim == 3 else self.vector)(k, x) for k, x in named.items() if x.ndim != 2}
        parts, buffers = list(encoded.values()), {k: x for k, x in named.items() if x.ndim == 2}
        parts += [self.attention(buffers, parts)] if buffers else []
        x = self.hidden(np.hstack(parts), [encoded[f"{ENCODER}.processors.{i}"] for i in self.goals])
        x = self.lstm(x) if len(self.memory) else x
        step = {"memory": self.memory}
        for i, size in enumerate(self.branches):
            step[f"logits_{i}"] = self.linear(f"action_model._discrete_distribution.branches.{i}", x, size)
        if size := self.continuous:
            step["mean"] = self.linear(f"{GAUSSIAN}.mu", x, size)
            if self.trainer == "sac":
                step["std"] = np.exp(np.clip(self.linear(f"{GAUSSIAN}.log_sigma", x, size), -20, 2))
            else:
                step["std"] = np.exp(self.weight(f"{GAUSSIAN}.log_sigma", 1, size)[0])
        return step

    def settings(self, **changes):
        memory = {"sequence_length": 8, "memory_size": len(self.memory)} if len(self.memory) else None
        network = {"normalize": self.normalize, "hidden_units": UNITS, "num_layers": self.layers, "memory": memory}
        network |= {"vis_encode_type": self.encoder, "goal_conditioning_type": "hyper", "deterministic": False}
        return {"trainer_type": changes.pop("trainer_type", self.trainer), "network_settings": network | changes}

    def save(self, folder, configuration=None, name="Ball/checkpoint.pt", lists_modules=True, **entries):
        """`configuration` is the file's content, or False for no file."""
        if configuration is not False:
            saving.save_yaml(folder / "configuration.yaml", configuration or {"behaviors": {"Ball": self.settings()}})
        twins = {key.replace(ENCODER, "network_body"): x for key, x in self.weights.items() if ".processors." in key}
        policy = {"version_number": np.array([3], "f4"), **self.weights, **twins}
        # torch keeps this list as an attribute of the state dict, which `saving` cannot write around arrays.
        modules = [f"{ENCODER}.processors.{i}" for i in range(len(self.sensors) * lists_modules)]
        return saving.save_torch(folder / name, {"Policy": saving.with_modules(policy, *modules), **entries})
