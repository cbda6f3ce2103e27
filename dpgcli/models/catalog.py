"""Providers, models and prices, from the tables that LiteLLM ships. Importing LiteLLM takes seconds."""

import json
import re
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# Chat providers that LiteLLM routes to and its tables leave out.
_UNLISTED = {"aiohttp_openai", "databricks_agent", "sagemaker_nova", "vertex_ai_beta"}
_TIER = re.compile(r"input_cost_per_token_above_(\d+)k_tokens")


@dataclass(frozen=True, slots=True)
class Price:
    """Dollars a token. Some models charge more once the input is long, so there can be several tiers."""

    tiers: tuple[tuple[int, float, float], ...]  # (input tokens above, input price, output price)
    cached_input: float | None = None

    def cost(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> float:
        _, input_price, output_price = max(tier for tier in self.tiers if tier[0] < input_tokens)
        discount = 0 if self.cached_input is None else (input_price - self.cached_input) * cached_tokens
        return round(input_tokens * input_price - discount + output_tokens * output_price, 12)


FREE = Price(((-1, 0.0, 0.0),))


def _table(name: str) -> Any:
    package = find_spec("litellm")
    assert package and package.origin
    return json.loads((Path(package.origin).parent / name).read_bytes())


@cache
def _models() -> dict[str, dict[str, Any]]:
    return dict(_table("model_prices_and_context_window_backup.json"))


@cache
def providers() -> set[str]:
    listed = _table("provider_endpoints_support_backup.json")["providers"]
    priced = (entry.get("litellm_provider", "") for entry in _models().values())
    return {*listed, *priced, *_table("llms/openai_like/providers.json"), *_UNLISTED}


def entry(name: str) -> dict[str, Any]:
    """What is known of a model, named with or without its provider; empty if nothing is."""
    provider, _, bare = name.partition("/")
    if name.startswith("ft:"):  # ft:gpt-4o-2024-08-06:team::id
        name = ":".join(name.split(":")[:2])
    if name in _models():
        return _models()[name]
    found = _models().get(bare, {})
    return found if found.get("litellm_provider", "").startswith(provider) else {}


def price(known: dict[str, Any]) -> Price | None:
    if "input_cost_per_token" not in known or "output_cost_per_token" not in known:
        return None
    tiers = [(-1, known["input_cost_per_token"], known["output_cost_per_token"])]
    for key, value in known.items():
        if above := _TIER.fullmatch(key):
            tiers.append((int(above[1]) * 1000, value, known.get(f"out{key[2:]}", tiers[0][2])))
    return Price(tuple(tiers), known.get("cache_read_input_token_cost") if len(tiers) == 1 else None)


def thinks(name: str, known: dict[str, Any]) -> bool:
    """Whether the model reasons unasked. Most Claude models can, but do so only on request."""
    unasked = known.get("thinking_always_on") or known.get("thinking_on_by_default")
    return bool(unasked or (known.get("supports_reasoning") and "claude" not in name))
