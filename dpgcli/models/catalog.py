"""Providers and models, from the tables that LiteLLM ships. Importing LiteLLM takes seconds."""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dpgcli.records import Json

# Chat providers that LiteLLM routes to and its tables leave out.
_UNLISTED = {"aiohttp_openai", "databricks_agent", "sagemaker_nova", "vertex_ai_beta"}


def _table(name: str) -> Any:
    package = find_spec("litellm")
    assert package and package.origin
    return json.loads((Path(package.origin).parent / name).read_bytes())


@cache
def _models() -> dict[str, Json]:
    return dict(_table("model_prices_and_context_window_backup.json"))


@cache
def providers() -> set[str]:
    listed = _table("provider_endpoints_support_backup.json")["providers"]
    priced = (entry.get("litellm_provider", "") for entry in _models().values())
    return {*listed, *priced, *_table("llms/openai_like/providers.json"), *_UNLISTED}


def entry(name: str) -> Json:
    """What is known of a model, named with or without its provider; empty if nothing is."""
    provider, _, bare = name.partition("/")
    if name.startswith("ft:"):  # ft:gpt-4o-2024-08-06:team::id
        name = ":".join(name.split(":")[:2])
    if name in _models():
        return _models()[name]
    found = _models().get(bare, {})
    return found if found.get("litellm_provider", "").startswith(provider) else {}


def thinks(name: str, known: Json, params: Json) -> bool:
    """Whether the model reasons before it answers. Some can, but do so only on request."""
    if effort := params.get(
        "reasoning_effort", params.get("thinking") or known.get("default_reasoning_effort")
    ):
        return effort not in ("none", {"type": "disabled"})
    unasked = known.get("thinking_always_on") or known.get("thinking_on_by_default")
    return bool(unasked or (known.get("supports_reasoning") and "claude" not in name))


def current(name: str) -> str:
    """`name`, or its successor if its provider has set a date for retiring it."""
    seen = {name}
    while (successor := entry(name).get("successor_model")) and successor not in seen:
        seen.add(name := successor)
    return name


def retirement_notice(name: str) -> str | None:
    if not (date := entry(name).get("deprecation_date")):
        return None
    successor = f" Its successor is {current(name)}." if current(name) != name else ""
    return f"The provider's date for retiring {name} is {date}.{successor}"
