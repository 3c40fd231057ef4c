"""Small policies in each trainer's layout, with numpy that says how the trainer plays them."""

import numpy as np

from tests.sources import saving

SIZE, ACTIONS = 7, 3
OBSERVATIONS = (np.random.default_rng(1).normal(size=(6, SIZE)) * 4).astype("f4")


def elu(x):
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def swish(x):
    return x * sigmoid(x)


def layer_norm(x, scale, bias, epsilon=1e-5):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon) * scale + bias


class Arrays(dict):
    """A state dictionary that makes each layer up when it is first applied."""

    def __init__(self):
        self.random = np.random.default_rng(0)

    def array(self, name, *shape, positive=False):
        if name not in self:
            drawn = self.random.uniform(0.5, 2, shape) if positive else self.random.normal(size=shape) * 0.4
            self[name] = drawn.astype("f4")
        return self[name]

    def linear(self, name, x, size):
        return x @ self.array(f"{name}.weight", size, x.shape[-1]).T + self.array(f"{name}.bias", size)

    def norm(self, name, x):
        return layer_norm(x, self.array(f"{name}.weight", x.shape[-1]), self.array(f"{name}.bias", x.shape[-1]))

    def recurrent(self, name, kind, sequence, size, layers):
        rows = size * {"lstm": 4, "gru": 3}[kind]
        for layer in range(layers):
            h, c, results = np.zeros(size), np.zeros(size), []
            for x in sequence:
                a, b = (
                    self.array(f"{name}.weight_{side}_l{layer}", rows, len(v)) @ v
                    + self.array(f"{name}.bias_{side}_l{layer}", rows)
                    for side, v in (("ih", x), ("hh", h))
                )
                if kind == "lstm":
                    i, f, g, o = np.split(a + b, 4)
                    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
                    h = sigmoid(o) * np.tanh(c)
                else:
                    r, z, _ = np.split(sigmoid(a + b), 3)
                    h = (1 - z) * np.tanh(a[-size:] + r * b[-size:]) + z * h
                results.append(h)
            sequence = np.array(results)
        return sequence


def rl_games(rnn=None, separate=False, d2rl=False, branches=(), clip=np.inf, has_mlp=True):
    """The weights, the `params` section, and the network's output for OBSERVATIONS."""
    w, net, own = Arrays(), "a2c_network.", "a_" if separate else ""
    mean, var = (
        w.array("running_mean_std.running_mean", SIZE),
        w.array("running_mean_std.running_var", SIZE, positive=True),
    )
    x = seen = np.clip((np.clip(OBSERVATIONS, -clip, clip) - mean) / np.sqrt(var + 1e-5), -5, 5)

    def mlp(start):
        first = elu(w.linear(f"{net}actor_mlp.{'linears.0' if d2rl else 0}", start, 8))
        return elu(
            w.linear(f"{net}actor_mlp.{'linears.1' if d2rl else 2}", np.hstack([first, start]) if d2rl else first, 6)
        )

    x = x if not has_mlp or (rnn and rnn.get("before_mlp")) else mlp(x)
    if rnn:
        x = np.hstack([x, seen]) if rnn.get("concat_input") else x
        x = w.recurrent(f"{net}{own}rnn.rnn", rnn["name"], x, rnn["units"], rnn["layers"])
        x = w.norm(f"{net}{own}layer_norm", x) if rnn.get("layer_norm") else x
        x = np.hstack([x, seen]) if rnn.get("concat_output") else x
        x = mlp(x) if rnn.get("before_mlp") else x
    w.linear(f"{net}value", x, 1)
    if branches:
        names = [f"logits.{i}" for i in range(len(branches))] if len(branches) > 1 else ["logits"]
        out = np.stack([w.linear(net + name, x, size).argmax(1) for name, size in zip(names, branches, strict=True)], 1)
        model, space = ("multi_discrete_a2c", "multi_discrete") if len(branches) > 1 else ("discrete_a2c", "discrete")
    else:
        out, model, space = w.linear(f"{net}mu", x, ACTIONS), "continuous_a2c_logstd", "continuous"
        w.array(f"{net}sigma", ACTIONS)
    network = {"name": "actor_critic", "separate": separate, "space": {space: None}}
    network |= {"mlp": {"units": [8, 6] * has_mlp, "activation": "elu", "d2rl": d2rl}} | (
        {"rnn": dict(rnn)} if rnn else {}
    )
    return w, {"model": {"name": model}, "network": network, "config": {"normalize_input": True}}, out


def save_rl_games(folder, weights, settings):
    saving.save_yaml(folder / "config.yaml", settings)
    return saving.save_torch(folder / "nn" / "Ant.pth", {"model": weights, "last_mean_rewards": np.float32(1)})


RSL_RL_NAMES = {  # the entry, the section, and the prefixes of the MLP, the RNN and the normaliser
    "2": ("model_state_dict", "policy", "actor", "memory_a.rnn", "apart."),
    "3": ("model_state_dict", "policy", "actor", "memory_a.rnn", "actor_obs_normalizer."),
    "3 student": ("model_state_dict", "policy", "student", "memory_s.rnn", "student_obs_normalizer."),
    "6": ("actor_state_dict", "actor", "mlp", "rnn.rnn", "obs_normalizer."),
    "6 student": ("student_state_dict", "student", "mlp", "rnn.rnn", "obs_normalizer."),
}


def rsl_rl(version="6", rnn=None, outputs=ACTIONS):
    """The checkpoint, its settings, and the MLP's output for OBSERVATIONS."""
    w, (entry, section, mlp, memory, normalizer) = Arrays(), RSL_RL_NAMES[version]
    mean, std = w.array(f"{normalizer}_mean", 1, SIZE), w.array(f"{normalizer}_std", 1, SIZE, positive=True)
    x = (OBSERVATIONS - mean) / (std + 0.01)
    x = w.recurrent(memory, rnn, x, 5, 2) if rnn else x
    out = w.linear(f"{mlp}.4", elu(w.linear(f"{mlp}.2", elu(w.linear(f"{mlp}.0", x, 8)), 6)), outputs)
    if outputs == ACTIONS:
        w.array("distribution.std_param" if mlp == "mlp" else "std", ACTIONS, positive=True)
    content = {entry: w, "iter": 1500, "infos": None}
    if version == "2":
        content["obs_norm_state_dict"] = {key: w.pop(normalizer + key) for key in ("_mean", "_std")}
        content["privileged_obs_norm_state_dict"] = {"_mean": mean + 9, "_std": std}
        w.linear("critic.0", OBSERVATIONS, 4)
    actor = {"activation": "elu", "hidden_dims" if mlp == "mlp" else f"{mlp}_hidden_dims": (8, 6)}
    return content, {section: actor | ({"rnn_type": rnn} if rnn else {}), "algorithm": {"class_name": "PPO"}}, out


def save_rsl_rl(folder, content, settings):
    if settings:
        saving.save_yaml(folder / "params" / "agent.yaml", settings)
    return saving.save_torch(folder / "model_1500.pt", content)


def brax(activation=swish, normalize=True, keys=(), normal=False):
    """The statistics, the policy, and its last layer's output for OBSERVATIONS."""
    w = Arrays()
    statistics = {"mean": w.array("mean", SIZE), "std": w.array("std", SIZE, positive=True)}
    x = (OBSERVATIONS - statistics["mean"]) / statistics["std"] if normalize else OBSERVATIONS
    layers = {}
    for index, size in enumerate([8, 6, ACTIONS if normal else 2 * ACTIONS]):
        x = w.linear(str(index), activation(x) if index else x, size)
        layers[f"hidden_{index}"] = {"kernel": w[f"{index}.weight"].T.copy(), "bias": w[f"{index}.bias"]}
    if normal:
        head = {"Dense_0": layers.pop("hidden_2"), "std_param": {"value": np.full(ACTIONS, 0.5, "f4")}}
        layers = {"MLP_0": layers, **head}
    if keys:  # the policy reads the first
        statistics = {name: {key: values + i for i, key in enumerate(keys)} for name, values in statistics.items()}
    return statistics, {"params": layers}, x


def save_brax(path, statistics, *networks):
    state = saving.instance("brax.training.acme.running_statistics.RunningStatisticsState", **statistics, count=3)
    return saving.save_pickle(path, (state, *networks))


def brax_config(normalize=True, **options):
    options = {"activation": "silu", "policy_hidden_layer_sizes": [8, 6], "policy_obs_key": "state"} | options
    return {"action_size": ACTIONS, "normalize_observations": normalize, "network_factory_kwargs": options}
