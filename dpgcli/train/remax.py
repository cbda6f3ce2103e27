"""ReMax (Li et al., 2023) for Eq. 5: maximise E[R - beta * log(policy / reference)].

This is that objective's exact gradient. The authors' code departs from it: it discounts, clips the
advantage, charges each token only its own log-ratio, and averages over each sample's tokens.
"""

from collections.abc import Sequence

from torch import Tensor


def advantages(rewards: Sequence[float | None], penalty: float) -> list[float]:
    """Each sample's reward less the greedy baseline's, which comes first.

    None is an unusable rewrite. It scores `penalty` below the worst usable one of its prompt.
    """
    floor = min((reward for reward in rewards if reward is not None), default=0.0) - penalty
    baseline, *sampled = (floor if reward is None else reward for reward in rewards)
    return [reward - baseline for reward in sampled]


def loss(logprobs: Tensor, reference: Tensor, advantage: float, beta: float) -> Tensor:
    """One sample's loss, from its tokens' log-probabilities [tokens] under the policy and the reference."""
    log_ratio = logprobs.detach() - reference
    to_come = log_ratio.flip(0).cumsum(0).flip(0)  # a token answers for its own log-ratio and all after it
    return -((advantage - beta * to_come) * logprobs).sum()
