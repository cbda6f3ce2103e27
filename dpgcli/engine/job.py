"""One sequence to generate, and what every engine does with it."""

import random
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Protocol

# A context that turns one LoRA adapter on, or none. Jobs with the same adapter can share a forward pass.
Adapter = Callable[[], AbstractContextManager[None]]


@dataclass(eq=False)
class Job:
    prompt: list[int]
    max_tokens: int
    eos: Collection[int] = ()
    temperature: float = 0.0
    top_p: float = 1.0
    rng: random.Random = field(default_factory=random.Random)  # its own, so the batch cannot change its draws
    should_stop: Callable[[list[int]], bool] | None = None
    is_looping: Callable[[list[int]], bool] | None = None
    penalties: Callable[[list[int]], dict[int, float]] | None = None  # on the next token's logits
    scored_tokens: list[int] = field(default_factory=list)  # their log-probabilities go into `scores`
    on_token: Callable[[], None] | None = None
    adapter: Adapter = nullcontext

    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)  # of sampled tokens, at the job's temperature
    scores: list[float] = field(default_factory=list)
    finish_reason: str | None = None  # stop, length, loop, memory or cancelled

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.tokens)

    @property
    def tokens_left(self) -> int:
        return self.max_tokens - len(self.tokens)

    def append(self, token: int) -> None:
        """Add a generated token, and end the job if that token completes it."""
        self.tokens.append(token)
        if token in self.eos or (self.should_stop and self.should_stop(self.tokens)):
            self.finish("stop")
        elif not self.tokens_left:
            self.finish("length")
        elif self.is_looping and self.is_looping(self.tokens):
            self.finish("loop")
        elif self.on_token:
            self.on_token()

    def finish(self, reason: str) -> None:
        self.finish_reason = reason
        if self.on_token:
            self.on_token()


class Engine(Protocol):
    def add(self, job: Job) -> None: ...

    def step(self) -> bool:
        """Advance the jobs. Returns whether any is left."""
        ...
