"""ReMax (Li et al., 2023) for Eq. 5: maximise E[R - beta * log(policy / reference)].

This is that objective's exact gradient. The authors' code departs from it: it discounts, clips the
advantage, charges each token only its own log-ratio, and averages over each sample's tokens.
"""

from torch import Tensor


def loss(logprobs: Tensor, reference: Tensor, advantage: float, beta: float) -> Tensor:
    """One sample's loss, from its tokens' log-probabilities [tokens] under the policy and the reference."""
    log_ratio = logprobs.detach() - reference
    to_come = log_ratio.flip(0).cumsum(0).flip(0)  # a token answers for its own log-ratio and all after it
    return -((advantage - beta * to_come) * logprobs).sum()
