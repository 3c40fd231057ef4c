"""rl_games' actor_critic network, from the normalised observation to the features that the action heads read."""

from __future__ import annotations

from dataclasses import dataclass

from ..settings import Settings
from . import agreement, layers
from .activations import Activation
from .network import Network, Vector
from .weights import Weights

NETWORK = "a2c_network."
_MLP = f"{NETWORK}actor_mlp."
_MLP_KEYS = ("units", "activation", "initializer", "regularizer", "d2rl", "normalization", "norm_only_first_layer")
_RNN_KEYS = ("name", "units", "layers", "layer_norm", "before_mlp", "concat_input", "concat_output")


@dataclass(frozen=True)
class Body:
    net: Network
    weights: Weights
    settings: Settings  # the `network` section
    activation: Activation

    def input_size(self) -> int:
        if self.weights.under(f"{NETWORK}actor_cnn."):
            raise self.weights.unknown("it has a cnn")
        rnn, options = self._rnn_prefix(), self.settings.section("rnn")
        first = [] if rnn and options.switch("before_mlp") else [f"{_MLP}0.weight", f"{_MLP}linears.0.weight"]
        heads = [f"{NETWORK}{head}.weight" for head in ("mu", "logits", "logits.0")]
        key = next((key for key in (*first, f"{rnn}.weight_ih_l0", *heads) if key in self.weights), heads[0])
        # With no MLP, concat_input gives the RNN the observation twice.
        twice = key == f"{rnn}.weight_ih_l0" and bool(first) and options.switch("concat_input")
        return self.weights.shape(key, 2)[1] // (1 + twice)

    def features(self, observation: Vector) -> Vector:
        options, rnn = self.settings.section("rnn"), self._rnn_prefix()
        self.settings.section("mlp").only(*_MLP_KEYS)
        options.only(*_RNN_KEYS)
        if bool(rnn) != bool(options.names()):
            problem = (
                "is missing, but the checkpoint has one" if rnn else "is set, but the checkpoint has no LSTM or GRU"
            )
            raise self.settings.mismatch("rnn", problem)
        if not rnn:
            return self._mlp(observation)
        agreement.check_recurrent(options, ("name", "units", "layers"), layers.recurrent_kind(self.weights, rnn))
        before, x = options.switch("before_mlp"), observation
        if not before:
            x = self._mlp(x)
            x = self.net.join(x, observation) if options.switch("concat_input") else x
        x = layers.recurrent(self.net, self.weights, rnn, x)
        if options.switch("layer_norm"):
            x = layers.norm(self.net, self.weights, f"{NETWORK}{'a_' * ('a_rnn' in rnn)}layer_norm", x)
        x = self.net.join(x, observation) if options.switch("concat_output") else x
        return self._mlp(x) if before else x

    def _rnn_prefix(self) -> str:
        prefixes = (NETWORK + name for name in ("rnn.rnn", "a_rnn.rnn", "rnn", "a_rnn"))  # the last two are older
        return next((prefix for prefix in prefixes if f"{prefix}.weight_hh_l0" in self.weights), "")

    def _mlp(self, x: Vector) -> Vector:
        options, dense = self.settings.section("mlp"), bool(self.weights.under(f"{_MLP}linears."))
        if options.names() and options.switch("d2rl") != dense:
            raise options.mismatch("d2rl", "does not agree with the checkpoint's layers")
        x, sizes = self._d2rl(x) if dense else self._sequential(x)
        agreement.check_sizes(options, "units", sizes)
        return x

    def _sequential(self, x: Vector) -> tuple[Vector, list[int]]:
        """Linear, activation, and in some versions a norm. Only the weights show whether that was built."""
        sizes: list[int] = []
        position = 0
        while f"{_MLP}{position}.weight" in self.weights:
            if sizes and len(self.weights.shape(f"{_MLP}{position}.weight")) == 1:
                x, position = layers.norm(self.net, self.weights, f"{_MLP}{position}", x), position + 1
            else:
                x = self.activation(self.net, layers.linear(self.net, self.weights, f"{_MLP}{position}", x))
                sizes.append(x.size)
                position += 2
        return x, sizes

    def _d2rl(self, start: Vector) -> tuple[Vector, list[int]]:
        """Every later layer sees the input again. The first is normalised after its activation, the others before."""
        x, sizes = start, []
        for index in self.weights.indices(f"{_MLP}linears."):
            x = self.net.join(x, start) if index else x
            x = layers.linear(self.net, self.weights, f"{_MLP}linears.{index}", x)
            x = x if index else self.activation(self.net, x)
            if f"{_MLP}norm_layers.{index}.weight" in self.weights:
                x = layers.norm(self.net, self.weights, f"{_MLP}norm_layers.{index}", x)
            x = self.activation(self.net, x) if index else x
            sizes.append(x.size)
        return x, sizes
