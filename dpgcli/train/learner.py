"""One update from a batch of samples, for either objective."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from dpgcli.engine.device import device_guard
from dpgcli.engine.shared_kv_pool import release_idle_pools
from dpgcli.engine.transformers_forward import supports_paging
from dpgcli.models.session import COMPUTE
from dpgcli.train import remax
from dpgcli.train.distributed import Ranks, Trained
from dpgcli.train.packing import Pack, Sample, packs
from dpgcli.train.settings import TrainSettings
from dpgcli.train.trained_network import TrainedNetwork


class Learner:
    def __init__(self, policy: TrainedNetwork, ranks: Ranks, config: TrainSettings) -> None:
        self._policy, self._ranks, self._config = policy, ranks, config
        self._sft = config.objective == "sft"
        # Other architectures may not honour the tree's mask.
        self._pack_tokens = config.micro_batch_tokens if supports_paging(policy.network.config) else 0
        ranks.attach(Trained(policy.trained.values()))

    def update(self, samples: list[Sample], rate: float) -> tuple[list[float], float]:
        """Returns each sample's log-ratio to the reference (for SFT, its loss), and the gradient's norm."""
        COMPUTE.submit(release_idle_pools).result()  # the backward pass needs the rollouts' memory
        config, measured = self._config, list[float]()
        count = config.batch_size * (1 if self._sft else config.samples)  # never the samples' own lengths

        def loss(pack: Pack, weight: float) -> Tensor:
            if self._sft:
                losses = values = [-each.sum() for each in self.logprobs(self._policy.network, pack)]
            else:
                # The reference goes first, so that its logits are gone before any activations are kept.
                reference = self.logprobs(self._policy.reference, pack)
                both = list(zip(self.logprobs(self._policy.network, pack), reference, strict=True))
                values = [(ours - theirs).sum() for ours, theirs in both]
                losses = [
                    remax.loss(*pair, s.advantage, config.beta)
                    for pair, s in zip(both, pack.samples, strict=True)
                ]
            measured.extend(torch.stack(values).tolist())
            return weight * torch.stack(losses).sum()

        work = [(pack, 1 / count) for pack in packs(samples, self._pack_tokens)]
        # A rank with less to do makes up the number of passes with ones that count for nothing.
        idle = next(packs([Sample([0], [0])], 0)), 0.0
        work += [idle] * (max(1, *self._ranks.gather(len(work))) - len(work))
        with device_guard():
            for index, (pack, weight) in enumerate(work, 1):
                self._ranks.backward(partial(loss, pack, weight), last=index == len(work))
            return measured[: len(samples)], self._ranks.step(rate)

    @torch.no_grad()
    @device_guard()
    def losses(self, samples: list[Sample]) -> list[float]:
        """Eq. 1 for each sample."""
        each = (self.logprobs(self._policy.network, pack) for pack in packs(samples, self._pack_tokens))
        return [-float(logprobs.sum()) for pack in each for logprobs in pack]

    def logprobs(self, forward: Callable[..., object], pack: Pack) -> list[Tensor]:
        like = self._policy.network.get_input_embeddings().weight
        return pack.logprobs(forward, like, 1.0 if self._sft else self._config.temperature)
