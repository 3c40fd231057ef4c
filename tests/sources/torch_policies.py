"""Small torch policies with 5 inputs and 2 actions. They live in a file, because TorchScript reads their source."""

import copy

import torch
from torch import nn

X = torch.randn(6, 5, generator=torch.Generator().manual_seed(0))
TWO_ACTIONS = {"agent": {"continuous": 2}}
SIZED = {"agent": {"sensors": [[5]], "continuous": 2}}


def mlp(width=5):
    return nn.Sequential(nn.Linear(width, 7), nn.ELU(), nn.Linear(7, 2))


def episode(policy, environments=1):
    """The first environment's actions for X."""
    policy = copy.deepcopy(policy).eval()
    with torch.no_grad():
        return torch.stack([policy(x.repeat(environments, 1))[0].clone() for x in X])


class Normaliser(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.randn(1, 5))

    def forward(self, x):
        if self.training:
            self.mean += 0.1 * (x - self.mean)
        return (x - self.mean) / 2


class Lstm(nn.Module):
    def __init__(self, environments=1):
        super().__init__()
        self.normaliser, self.rnn, self.head = Normaliser(), nn.LSTM(5, 4, 2), mlp(4)
        self.register_buffer("h", torch.zeros(2, environments, 4))
        self.register_buffer("c", torch.zeros(2, environments, 4))

    def forward(self, x):
        y, (h, c) = self.rnn(self.normaliser(x).unsqueeze(0), (self.h, self.c))
        self.h[:] = h
        self.c[:] = c
        return self.head(y.squeeze(0))

    @torch.jit.export
    def reset(self):
        self.h[:] = 0.0
        self.c[:] = 0.25


class Gru(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.head = nn.GRU(5, 4), mlp(4)
        self.h = torch.zeros(1, 1, 4)

    def forward(self, x):
        y, self.h = self.rnn(x.unsqueeze(0), self.h)
        return self.head(y[0])


class History(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = mlp(15)
        self.register_buffer("frames", torch.zeros(1, 3, 5))

    def forward(self, x):
        self.frames[:, :-1] = self.frames[:, 1:].clone()
        self.frames[:, -1] = x
        return self.head(self.frames.flatten(1))


class Counting(nn.Module):
    """`calls` is a Python number, which matters only from `matters_from` on."""

    def __init__(self, matters_from=10**12):
        super().__init__()
        self.head, self.calls, self.matters_from = mlp(), 0, matters_from

    def forward(self, x):
        self.calls += 1
        return self.head(x if self.calls < self.matters_from else -x)


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = mlp()

    def forward(self, x):
        with torch.no_grad():
            if x.sum() > 0:
                x = x * torch.tensor([1.0, 2.0, 3.0, 4.0, 5.0], device=x.device)
        return self.head(x)


class Attention(nn.Module):
    def __init__(self, norm_first=False):
        super().__init__()
        self.embed, self.head = nn.Linear(1, 4), mlp(20)
        self.attend = nn.MultiheadAttention(4, 2, batch_first=True)
        self.encode = nn.TransformerEncoderLayer(4, 2, 6, batch_first=True, norm_first=norm_first)

    def forward(self, x):
        y, hidden = self.embed(x.unsqueeze(2)), (x > 0.5) & (torch.arange(5) > 0)
        y = self.encode(self.attend(y, y, y, key_padding_mask=hidden)[0] + y)
        return self.head(nn.functional.scaled_dot_product_attention(y, y, y, scale=0.7).flatten(1))


class Keyed(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = mlp()

    def forward(self, batch: dict[str, torch.Tensor]):
        return {"value": batch["policy"].sum(1), "mu": self.head(batch["policy"])}


class Sliced(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = mlp(3)

    def forward(self, x):
        return self.head(x[:, -3:])


class Passing(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.head = nn.LSTM(5, 4, 2), mlp(4)

    def forward(self, x, state: tuple[torch.Tensor, torch.Tensor]):
        y, state = self.rnn(x[None], state)
        return self.head(y[0]), state


class Latching(nn.Module):
    """No trial input is large enough to set the latch."""

    def __init__(self):
        super().__init__()
        self.head = mlp()
        self.register_buffer("latch", torch.zeros(1, 5))

    def forward(self, x):
        if x.sum() > 1000:
            self.latch[:] = x
        return self.head(x + self.latch)


class Forgetful(Gru):
    def forward(self, x):
        return self.head(self.rnn(x.unsqueeze(0))[0][0])
