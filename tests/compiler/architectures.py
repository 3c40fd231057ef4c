"""Policies as people write them in torch. Each takes `size`, the width of its layers, and names its input shapes."""

import torch
from torch import nn
from torch.nn import functional


class Transformer(nn.Module):
    """Attention over entities. Rows of zeros are padding, and the agent's own token is always there."""

    shapes = ((6,), (5, 4))

    def __init__(self, size):
        super().__init__()
        self.own, self.entity, self.head = nn.Linear(6, size), nn.Linear(4, size), nn.Linear(size, 3)
        layer = nn.TransformerEncoderLayer(size, 2, 2 * size, activation="gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, own, entities):
        tokens = torch.cat([self.own(own)[:, None], self.entity(entities)], 1)
        padding = functional.pad(entities.abs().sum(-1), (1, 0), value=1.0) == 0
        encoded = self.encoder(tokens, src_key_padding_mask=padding).masked_fill(padding[..., None], 0)
        return self.head(encoded.sum(1) / (~padding).sum(1, keepdim=True))


def _normalized_conv(inputs, outputs, kernel, stride):
    norm = nn.BatchNorm2d(outputs)
    nn.init.normal_(norm.running_mean, std=0.1)
    nn.init.uniform_(norm.running_var, 0.2, 0.6)
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), norm)


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        first, second = _normalized_conv(inputs, outputs, 3, stride), _normalized_conv(outputs, outputs, 3, 1)
        self.main = nn.Sequential(first, nn.ReLU(), second)
        self.shortcut = nn.Identity() if stride == 1 else _normalized_conv(inputs, outputs, 1, stride)

    def forward(self, x):
        return torch.relu(self.main(x) + self.shortcut(x))


class ResNet18(nn.Module):
    """The published network at a `size` of 64."""

    shapes = ((3, 64, 64),)

    def __init__(self, size):
        super().__init__()
        layers, inputs = [_normalized_conv(3, size, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], size
        for stage in range(4):
            outputs = size * 2**stage
            layers += [Block(inputs, outputs, 2 if stage else 1), Block(outputs, outputs, 1)]
            inputs = outputs
        self.layers = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 3))

    def forward(self, image):
        return self.layers(image)


class SoftExperts(nn.Module):
    shapes = ((6,),)

    def __init__(self, size):
        super().__init__()
        self.gate = nn.Linear(6, 4)
        self.experts = nn.ModuleList(nn.Sequential(nn.Linear(6, size), nn.ELU(), nn.Linear(size, 3)) for _ in range(4))

    def forward(self, x):
        return self.mix(self.gate(x), torch.stack([expert(x) for expert in self.experts], 1))

    def mix(self, scores, proposals):
        return torch.einsum("be,bea->ba", scores.softmax(-1), proposals)


class BestExpert(SoftExperts):
    def mix(self, scores, proposals):
        return proposals[torch.arange(scores.shape[0]), scores.argmax(-1)]


class BestTwoExperts(SoftExperts):
    def mix(self, scores, proposals):
        best, places = scores.topk(2, -1)
        weights = torch.zeros_like(scores).scatter(-1, places, best.softmax(-1))
        return (weights[..., None] * proposals).sum(1)


class SparseExperts(SoftExperts):
    """Each expert runs only for the agents that chose it, so sizes depend on the observations."""

    def forward(self, x):
        weights, chosen = self.gate(x).softmax(-1).topk(2)
        actions = torch.zeros_like(x[:, :3])
        for number, expert in enumerate(self.experts):
            agents, rank = torch.where(chosen == number)
            proposals = expert(x[agents]) * weights[agents, rank, None]
            actions = actions.index_put((agents,), actions[agents] + proposals)
        return actions


class BetaPolicy(nn.Module):
    """The mean of a Beta distribution, stretched to -1..1."""

    shapes = ((6,),)

    def __init__(self, size):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, size), nn.Tanh(), nn.Linear(size, 6), nn.Softplus())

    def forward(self, x):
        alpha, beta = (self.layers(x) + 1).chunk(2, -1)
        return 2 * torch.distributions.Beta(alpha, beta, validate_args=False).mean - 1


class C51(nn.Module):
    """A duelling head: the action whose distribution over 51 returns has the best mean."""

    shapes = ((6,),)

    def __init__(self, size):
        super().__init__()
        self.trunk, self.value, self.advantage = nn.Linear(6, size), nn.Linear(size, 51), nn.Linear(size, 4 * 51)
        self.register_buffer("atoms", torch.linspace(-10, 10, 51))

    def forward(self, x):
        hidden = torch.relu(self.trunk(x))
        advantage = self.advantage(hidden).view(-1, 4, 51)
        logits = self.value(hidden).view(-1, 1, 51) + advantage - advantage.mean(1, keepdim=True)
        return (logits.softmax(2) * self.atoms).sum(2).argmax(1)


ARCHITECTURES = [Transformer, ResNet18, SoftExperts, BestExpert, BestTwoExperts, SparseExperts, BetaPolicy, C51]
