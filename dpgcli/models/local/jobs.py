"""One sequence being generated, and the choice of its next token."""

import random
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor


@dataclass(eq=False)
class Job:
    prompt: list[int]
    max_tokens: int
    eos: Collection[int] = ()
    temperature: float = 0.0
    top_p: float = 1.0
    draws: random.Random = field(default_factory=random.Random)  # its own, so the batch cannot change them
    until: Callable[[list[int]], bool] | None = None
    watch: list[int] = field(default_factory=list)  # tokens whose log-probability is wanted, in `scores`
    on_token: Callable[[], None] | None = None

    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)  # of sampled tokens, at the job's temperature
    scores: list[float] = field(default_factory=list)
    finish_reason: str | None = None  # stop, length, memory or cancelled

    def finish(self, reason: str) -> None:
        self.finish_reason = reason
        if self.on_token:
            self.on_token()


class Engine(Protocol):
    def add(self, job: Job) -> None: ...

    def step(self) -> bool:
        """Advance the jobs. Returns whether any is left."""
        ...


def advance(jobs: list[Job], logits: Tensor) -> list[int]:
    """Choose each job's next token from `logits` [jobs, vocabulary], and end the jobs that are done."""
    chosen = logits.float().argmax(-1)
    if rows := [row for row, job in enumerate(jobs) if job.temperature]:
        sampled = [jobs[row] for row in rows]
        chosen[rows], logprobs = _sample(sampled, logits[rows].float())
        for job, logprob in zip(sampled, logprobs.tolist(), strict=True):
            if not job.finish_reason:
                job.logprobs.append(logprob)
    tokens: list[int] = chosen.tolist()
    for row, (job, token) in enumerate(zip(jobs, tokens, strict=True)):
        if job.finish_reason:
            continue
        if job.watch:
            job.scores = logits[row].float().log_softmax(-1)[job.watch].tolist()
        job.tokens.append(token)
        if token in job.eos or (job.until and job.until(job.tokens)):
            job.finish("stop")
        elif len(job.tokens) >= job.max_tokens:
            job.finish("length")
        elif job.on_token:
            job.on_token()
    return tokens


def _sample(jobs: list[Job], logits: Tensor) -> tuple[Tensor, Tensor]:
    settings = [(max(job.temperature, 1e-5), job.top_p, job.draws.random()) for job in jobs]
    temperature, top_p, draw = logits.new_tensor(settings).split(1, dim=1)  # each [jobs, 1]
    logprobs = (logits / temperature).log_softmax(-1)
    probs = logprobs.exp()
    if rows := [row for row, job in enumerate(jobs) if job.top_p < 1]:
        ranked = probs[rows].sort(descending=True).values
        last = (ranked.cumsum(-1) < top_p[rows]).sum(-1, keepdim=True).clamp(max=ranked.shape[1] - 1)
        probs[rows] *= probs[rows] >= ranked.gather(1, last)
    cumulative = probs.cumsum(-1)
    target = (draw * cumulative[:, -1:]).clamp(min=torch.finfo(probs.dtype).tiny)
    tokens = torch.searchsorted(cumulative, target).clamp(max=probs.shape[1] - 1)
    return tokens[:, 0], logprobs.gather(1, tokens)[:, 0]
