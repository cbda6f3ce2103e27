"""What a call costs, from an entry of LiteLLM's price table or from `--price`."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from dpgcli.errors import InputError
from dpgcli.records import Json

_LONG_INPUT = re.compile(r"(.*)_above_(\d+)k_tokens")
# Charges for things that a request neither shows nor limits.
_UNBOUNDED = (
    "citation_cost_per_token",
    "cost_per_second",
    "input_cost_per_second",
    "input_cost_per_character",
)


class Tokens(NamedTuple):
    """A call's tokens. `input` includes those read from or written to a cache, and `output` the reasoning."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0


@dataclass(frozen=True, slots=True)
class Rates:
    """Dollars for one token of each kind."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    reasoning: float


@dataclass(frozen=True, slots=True)
class Price:
    # Some models charge more once the input is long. Each tier has the input size above which it applies.
    tiers: dict[int, Rates]
    fee: float = 0.0  # for each request
    bounded: bool = True  # whether `worst_cost` really is the most that a call can cost
    service_tiers: dict[str, "Price"] = field(default_factory=dict)

    def cost(self, tokens: Tokens, service_tier: str | None = None) -> float:
        """A reply names its `service_tier`, which may not be the one that was asked for."""
        if service_tier in self.service_tiers:
            return self.service_tiers[service_tier].cost(tokens)
        rates = self._rates(tokens.input)
        fresh = max(0, tokens.input - tokens.cache_read - tokens.cache_write)
        read = (
            fresh * rates.input
            + tokens.cache_read * rates.cache_read
            + tokens.cache_write * rates.cache_write
        )
        written = max(0, tokens.output - tokens.reasoning) * rates.output + tokens.reasoning * rates.reasoning
        return round(self.fee + read + written, 12)

    def worst_cost(self, input_tokens: int, output_tokens: int) -> float:
        rates = self._rates(input_tokens)
        read, written = max(rates.input, rates.cache_write), max(rates.output, rates.reasoning)
        return self.fee + input_tokens * read + output_tokens * written

    def _rates(self, input_tokens: int) -> Rates:
        return self.tiers[max(above for above in self.tiers if above < input_tokens)]


def flat_price(input: float, output: float) -> Price:
    return Price({-1: Rates(input, output, input, input, output)})


FREE = flat_price(0.0, 0.0)


def parse_price(text: str) -> Price:
    """`IN,OUT`, in dollars for a million tokens."""
    if not (numbers := re.fullmatch(r"\$?(\d*\.?\d+) ?[,/] ?\$?(\d*\.?\d+)", text.strip())):
        raise InputError(
            f"write --price as IN,OUT in dollars for a million tokens, such as 0.5,2, not {text!r}"
        )
    return flat_price(float(numbers[1]) / 1e6, float(numbers[2]) / 1e6)


def listed_price(name: str, entry: Json, params: Json) -> Price | None:
    """The price of a request with `params`, or None if the table does not give it."""
    today = datetime.now(UTC).isoformat()
    for change in entry.get("scheduled_pricing", ()):
        if change["effective_at"] <= today:
            entry = entry | change
    fee = entry.get("input_cost_per_request", 0.0) + _search_fee(name, entry, params)
    bounded = not (any(map(entry.get, _UNBOUNDED)) or "deep-research" in name)
    standard, tier = _tiers(entry), params.get("service_tier", "default")
    if tier in ("auto", "default"):
        return Price(standard, fee, bounded) if standard else None
    tiered = {key.removesuffix(f"_{tier}"): rate for key, rate in entry.items() if key.endswith(f"_{tier}")}
    if not (tiers := _tiers(tiered)):
        return None
    return Price(tiers, fee, bounded, {"default": Price(standard, fee)} if standard else {})


def _tiers(entry: Json) -> dict[int, Rates]:
    entries: dict[int, Json] = {-1: entry}
    for tier in entry.get("tiered_pricing", ()):
        if "range" in tier:
            entries[int(tier["range"][0]) or -1] = tier
    for key, rate in entry.items():
        if long := _LONG_INPUT.fullmatch(key):
            above = int(long[2]) * 1000
            entries[above] = entries.get(above, entry) | {long[1]: rate}
    try:
        return {above: _rates(rates) for above, rates in entries.items()}
    except KeyError:
        return {}


def _rates(entry: Json) -> Rates:
    input, output = float(entry["input_cost_per_token"]), float(entry["output_cost_per_token"])
    return Rates(
        input,
        output,
        entry.get("cache_read_input_token_cost", input),
        entry.get("cache_creation_input_token_cost") or input,
        entry.get("output_cost_per_reasoning_token") or output,
    )


def _search_fee(name: str, entry: Json, params: Json) -> float:
    """Most models search only on request. Perplexity's and the `-search` models always do."""
    perplexity, options = entry.get("litellm_provider") == "perplexity", params.get("web_search_options")
    if not (perplexity or "-search" in name or isinstance(options, dict)):
        return 0.0
    size = (options or {}).get("search_context_size", "low" if perplexity else "medium")
    fees = entry.get("search_context_cost_per_query", {})
    return float(fees.get(f"search_context_size_{size}", max(fees.values(), default=0.0)))
