"""The models of one client, with the cache, the budget and the rate limits that they share."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING

from dpgcli.errors import InputError, require_extra
from dpgcli.models import catalog, names
from dpgcli.models.base import THINKING_TOKENS, Backend, Sampling
from dpgcli.models.budget import Budget, RowPacer, Usage
from dpgcli.models.cache import Store, cache_path
from dpgcli.models.cached_model import CachedModel, ReplyCache
from dpgcli.models.dry_run import Estimator
from dpgcli.models.local.weights import (
    INT8,
    THOUGHT_FAMILIES,
    Checkpoint,
    Weights,
    is_downloaded,
    locate,
    read_config,
)
from dpgcli.models.remote.rate_limiter import RateLimiter
from dpgcli.models.role_options import for_role
from dpgcli.settings import SessionOptions

if TYPE_CHECKING:
    from dpgcli.models.local.networks import SharedNetwork

# Local models take turns on one thread: each step already uses every core, or the whole GPU.
COMPUTE = ThreadPoolExecutor(1, "dpg-compute")

_LONG_PROMPT = 4000  # tokens


class Session:
    """With `stop_on_failures`, a model that fails call after call stops the run, as a batch job should."""

    def __init__(
        self,
        options: SessionOptions,
        notify: Callable[[str], None] = lambda notice: None,
        stop_on_failures: bool = True,
    ) -> None:
        self.options = options
        self.notify = notify
        self.usage = Usage()
        self._stop_on_failures = stop_on_failures
        self.budget = Budget(options.max_cost)
        self._limiters: dict[str, RateLimiter] = defaultdict(lambda: RateLimiter(options.rpm))
        self._cache = ReplyCache(Store(cache_path()) if options.cache else None, self.usage, options.refresh)
        self._loaded: dict[tuple[Weights, bool], asyncio.Future[Backend]] = {}
        self._networks: dict[Checkpoint, SharedNetwork] = {}
        self.models: dict[str, CachedModel] = {}

    def model(self, name: str, *roles: str) -> CachedModel:
        """The model called `name`. Nothing is loaded or connected until a reply is not in the cache.

        A model that stands in for another role has both: its own first, and then the other.
        """
        spec = names.parse(name, roles[0], for_role(self.options, roles))
        if (known := repr(spec)) not in self.models:
            self._check(spec)
            self.models[known] = self._local(spec) if spec.kind == "local" else self._remote(spec)
        return self.models[known]

    def reward_model(self, name: str) -> CachedModel:
        """A local model that replies to a question and an answer with one score."""
        spec = replace(names.parse(f"hf:{name.removeprefix('hf:')}", "judge"), name=f"reward:{name}")
        if spec.name not in self.models:
            self.models[spec.name] = self._local(spec, scorer=True)
        return self.models[spec.name]

    @property
    def default_concurrency(self) -> int:
        """Rows in flight: enough to fill a batch, or few enough for a provider's lowest limits."""
        return 64 if all(model.spec.self_hosted for model in self.models.values()) else 16

    def row_pacer(self, calls_per_row: int, sampling: Sampling) -> RowPacer:
        specs = (model.spec for model in self.models.values())
        costs = (
            s.price.worst_cost(_LONG_PROMPT, sampling.limit(THINKING_TOKENS * s.thinks))
            for s in specs
            if s.price
        )
        return RowPacer(self.budget, max(costs, default=0.0), calls_per_row)

    def _check(self, spec: names.Spec) -> None:
        if self.options.max_cost is not None and not (spec.price and spec.price.bounded):
            cause = "has charges that no request can limit" if spec.price else "has no known price"
            raise InputError(
                f"--max-cost cannot hold: {spec.name} {cause}. Give one with --price, or use --limit"
            )
        for other in (model.spec for model in self.models.values()):
            if spec.endpoint != other.endpoint and spec.secrets_for_all and other.secrets_for_all:
                raise InputError(
                    f"a header or key that names no role would go to both {other.name} and {spec.name}. "
                    "Aim it at one, as in --header 'responder:X-Token: abc'"
                )
        if spec.kind in ("openai", "litellm") and (notice := catalog.retirement_notice(spec.name)):
            self.notify(notice)

    def _local(self, spec: names.Spec, scorer: bool = False) -> CachedModel:
        weights = locate(spec.model)

        async def start() -> Backend:
            if self.options.dry_run:
                return Estimator(spec, self.usage)
            require_extra("local", f"The local model {spec.name}", "torch", "transformers", "peft", "numba")
            if (weights, scorer) not in self._loaded:  # it may play several roles, under several names
                self._loaded[weights, scorer] = asyncio.get_running_loop().run_in_executor(COMPUTE, load)
            return await asyncio.shield(self._loaded[weights, scorer])

        def load() -> Backend:
            from dpgcli.models.local.loading import fetch
            from dpgcli.models.local.model import LocalModel
            from dpgcli.models.local.networks import load_shared
            from dpgcli.models.local.reward import RewardModel

            if not is_downloaded(weights.base):
                self.notify(f"Downloading {weights.base.source} from Hugging Face. This happens once.")
                fetch(weights.base, self.notify)
            if scorer:
                return RewardModel.load(weights, COMPUTE, self.usage)
            return LocalModel(load_shared(weights, self._networks), weights, COMPUTE, self.usage)

        identity = [*weights.identity, "reward"] if scorer else weights.identity
        int8_identity = [*identity, INT8] if weights.may_use_int8 else None
        family = read_config(weights.base).get("model_type")
        takes_thought = family in THOUGHT_FAMILIES and not spec.params.get("enable_thinking")
        return CachedModel(spec, start, self._cache, identity, int8_identity, takes_thought)

    def _remote(self, spec: names.Spec) -> CachedModel:
        async def start() -> Backend:
            if self.options.dry_run:
                return Estimator(spec, self.usage)
            # Importing a provider's library takes up to seconds, which must not hold up the event loop.
            return await asyncio.to_thread(connect)

        def connect() -> Backend:
            from dpgcli.models.remote.model import RemoteModel

            limiter = self._limiters[spec.endpoint]
            return RemoteModel(spec, self.options, limiter, self.budget, self.usage, self._stop_on_failures)

        return CachedModel(spec, start, self._cache, [spec.endpoint, spec.model])

    async def aclose(self) -> None:
        for model in self.models.values():
            await model.close()
        if self._cache.store:
            self._cache.store.close()
