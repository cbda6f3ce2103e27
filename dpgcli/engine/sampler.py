"""Choosing each job's next token."""

import torch
from torch import Tensor

from dpgcli.engine.job import Job

# Sorting a whole vocabulary is slow, and the nucleus nearly always lies among this many tokens.
USUAL_NUCLEUS = 256


def advance(jobs: list[Job], logits: Tensor) -> list[int]:
    """Choose each job's next token from `logits` [jobs, vocabulary], and append it."""
    _penalise(jobs, logits)
    chosen = logits.float().max(-1).indices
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
        if job.scored_tokens:
            job.scores = logits[row].float().log_softmax(-1)[job.scored_tokens].tolist()
        job.append(token)
    return tokens


def _penalise(jobs: list[Job], logits: Tensor) -> None:
    """All jobs' penalties go in one operation, since a GPU has to be waited for after each."""
    penalties = [
        (row, token, penalty)
        for row, job in enumerate(jobs)
        if job.penalties
        for token, penalty in job.penalties(job.tokens).items()
    ]
    if penalties:
        rows, tokens, amounts = map(list, zip(*penalties, strict=True))
        logits[rows, tokens] -= logits.new_tensor(amounts)


def _sample(jobs: list[Job], logits: Tensor) -> tuple[Tensor, Tensor]:
    settings = [(max(job.temperature, 1e-5), job.top_p, job.rng.random()) for job in jobs]
    temperature, top_p, draw = logits.new_tensor(settings).split(1, dim=1)  # each [jobs, 1]
    logprobs = (logits / temperature).log_softmax(-1)
    probs = logprobs.exp()
    if rows := [row for row, job in enumerate(jobs) if job.top_p < 1]:
        probs[rows] = _nucleus(probs[rows], top_p[rows])
    cumulative = probs.cumsum(-1)
    target = (draw * cumulative[:, -1:]).clamp(min=torch.finfo(probs.dtype).tiny)
    tokens = torch.searchsorted(cumulative, target).clamp(max=probs.shape[1] - 1)
    return tokens[:, 0], logprobs.gather(1, tokens)[:, 0]


def _nucleus(probs: Tensor, top_p: Tensor) -> Tensor:
    """`probs` with zero for every token outside the likeliest ones that together reach `top_p`."""
    ranked = probs.topk(min(USUAL_NUCLEUS, probs.shape[1])).values
    if (ranked.sum(-1, keepdim=True) < top_p).any():
        ranked = probs.sort(descending=True).values
    last = (ranked.cumsum(-1) < top_p).sum(-1, keepdim=True).clamp(max=ranked.shape[1] - 1)
    return probs * (probs >= ranked.gather(1, last))
