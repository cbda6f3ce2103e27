"""Samples packed as a tree of tokens, so that what they have in common is computed once.

Every sample starts with the same instruction, and a prompt's samples with the same prompt: most of
the tokens in a batch are repeats.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Sample:
    prompt: list[int]
    tokens: list[int]  # what is trained on: up to and including the first eos, if one came
    advantage: float = 1.0


class Pack:
    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self._nodes: dict[tuple[int, int], int] = {}  # (parent, token) to its place in the sequence
        self._paths: list[list[int]] = []

    def size_with(self, sample: Sample) -> int:
        tokens, node, shared = sample.prompt + sample.tokens[:-1], -1, 0
        while shared < len(tokens) and (node, tokens[shared]) in self._nodes:
            node, shared = self._nodes[node, tokens[shared]], shared + 1
        return len(self._nodes) + len(tokens) - shared

    def add(self, sample: Sample) -> None:
        path = [-1]
        for token in sample.prompt + sample.tokens[:-1]:
            path.append(self._nodes.setdefault((path[-1], token), len(self._nodes)))
        self.samples.append(sample)
        self._paths.append(path[1:])

    def logprobs(self, forward: Callable[..., Any], like: Tensor, temperature: float) -> list[Tensor]:
        """The log-probability of each sample's tokens. `like` has the network's device and type."""
        size, device = len(self._nodes), like.device
        positions = torch.zeros(size, dtype=torch.long)
        visible = torch.zeros(size, size, dtype=torch.bool)
        for path in map(torch.tensor, self._paths):
            positions[path] = torch.arange(len(path))
            visible[path[:, None], path] = torch.ones(len(path), len(path), dtype=torch.bool).tril()
        mask = like.new_zeros(1, 1, size, size).masked_fill_(~visible.to(device), torch.finfo(like.dtype).min)
        lengths = [len(sample.tokens) for sample in self.samples]
        predicting = [
            node for path, length in zip(self._paths, lengths, strict=True) for node in path[-length:]
        ]
        logits = forward(
            input_ids=torch.tensor([[token for _, token in self._nodes]], device=device),
            position_ids=positions[None].to(device),
            attention_mask=mask if len(self.samples) > 1 else None,
            logits_to_keep=torch.tensor(predicting, device=device),
            use_cache=False,
        ).logits[0]
        targets = torch.tensor([token for sample in self.samples for token in sample.tokens], device=device)
        logits = logits.float() if temperature == 1 else logits.float() / temperature
        logprobs = -torch.nn.functional.cross_entropy(logits, targets, reduction="none")
        return list(logprobs.split(lengths))


def packs(samples: list[Sample], tokens: int) -> Iterator[Pack]:
    """Packs of up to `tokens` tokens. A sample that is longer goes alone, so 0 means no sharing."""
    pack = Pack()
    for sample in samples:
        predicted = sum(len(other.tokens) for other in (*pack.samples, sample))
        if pack.samples and max(pack.size_with(sample), predicted) > tokens:
            yield pack
            pack = Pack()
        pack.add(sample)
    if pack.samples:
        yield pack
