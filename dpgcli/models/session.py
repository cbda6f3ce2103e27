"""The models of one run, with the cache, budget and pace that they share."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from dpgcli.errors import InputError, require_extra
from dpgcli.models import names
from dpgcli.models.base import Backend, Model, Reward
from dpgcli.models.cache import Cache, cache_path
from dpgcli.models.estimate import Estimator
from dpgcli.models.ledger import Budget, Usage
from dpgcli.models.local.weights import INT8, is_downloaded, locate
from dpgcli.models.remote.pace import Pace
from dpgcli.models.stored import StoredModel


@dataclass(frozen=True, slots=True)
class Limits:
    max_cost: float | None = None
    rpm: float | None = None
    timeout: float = 300.0
    retries: int = 6
    cache: bool = True
    dry_run: bool = False


class Session:
    def __init__(self, limits: Limits, notify: Callable[[str], None] = lambda notice: None) -> None:
        self.limits = limits
        self.notify = notify
        self.usage = Usage()
        self._budget = Budget(limits.max_cost)
        self._paces: dict[str, Pace] = defaultdict(lambda: Pace(limits.rpm))
        self.cache = Cache(cache_path()) if limits.cache else None
        self._models: dict[names.Spec, StoredModel] = {}
        # Local models take turns on one thread: each step already uses every core, or the whole GPU.
        self.compute = ThreadPoolExecutor(1, "dpg-compute")

    def model(self, name: str, role: str) -> Model:
        """The model called `name`. Nothing is loaded or connected until a reply is not in the cache."""
        spec = names.parse(name, role)
        if self.limits.max_cost is not None and spec.price is None:
            raise InputError(f"--max-cost cannot hold: the price of {name} is unknown. Use --limit instead")
        if spec not in self._models:
            self._models[spec] = self._local(spec, self.cache) if spec.kind == "local" else self._remote(spec)
        return self._models[spec]

    def reward(self, name: str, stored: bool = True) -> Reward:
        spec = replace(names.parse(f"hf:{name.removeprefix('hf:')}", "judge"), name=f"reward:{name}")
        if spec not in self._models:
            self._models[spec] = self._local(spec, self.cache if stored else None, scorer=True)
        return self._models[spec]

    @property
    def default_concurrency(self) -> int:
        """Rows in flight: enough to fill a local batch, or few enough for a provider's lowest limits."""
        return 64 if all(spec.kind == "local" for spec in self._models) else 16

    def _local(self, spec: names.Spec, cache: Cache | None, scorer: bool = False) -> StoredModel:
        weights = locate(spec.model)

        async def start() -> Backend:
            if self.limits.dry_run:
                return Estimator(spec, self.usage)
            require_extra("local", f"The local model {spec.name}", "torch", "transformers", "peft")
            if not is_downloaded(weights.base):
                self.notify(f"Downloading {weights.base.source} from Hugging Face. This happens once.")
            return await asyncio.get_running_loop().run_in_executor(self.compute, load)

        def load() -> Backend:
            from dpgcli.models.local.model import LocalModel
            from dpgcli.models.local.reward import RewardModel

            return (RewardModel if scorer else LocalModel).load(weights, self.compute, self.usage)

        identity = [*weights.identity, *["reward"] * scorer]
        int8_identity = [*identity, INT8] if weights.may_use_int8 else None
        return StoredModel(spec.name, True, identity, start, cache, self.usage, int8_identity)

    def _remote(self, spec: names.Spec) -> StoredModel:
        async def start() -> Backend:
            if self.limits.dry_run:
                return Estimator(spec, self.usage)
            from dpgcli.models.remote.model import RemoteModel

            limits, pace = self.limits, self._paces[spec.endpoint]
            return RemoteModel(spec, limits.timeout, limits.retries, pace, self._budget, self.usage)

        return StoredModel(spec.name, False, [spec.endpoint, spec.model], start, self.cache, self.usage)

    async def aclose(self) -> None:
        for model in self._models.values():
            await model.close()
        self.compute.shutdown(wait=False, cancel_futures=True)
        if self.cache:
            self.cache.close()
