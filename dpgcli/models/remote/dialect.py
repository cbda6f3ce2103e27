"""The settings that one remote model accepts, learnt from the price list and from its refusals."""

import re
from typing import Any

from dpgcli.errors import InputError
from dpgcli.models.base import MAX_TOKENS, TEMPERATURE, THINKING_TOKENS, TOP_P, Sampling
from dpgcli.models.names import Spec

# In the order of least loss: of "temperature and top_p cannot both be given", top_p goes.
_OPTIONAL = ("stream_options", "top_p", "temperature", "seed")


class Dialect:
    def __init__(self, spec: Spec) -> None:
        self._name = spec.name
        openai_reasoner = spec.kind == "openai" and spec.thinks
        self._dropped = {"temperature", "top_p"} if openai_reasoner else set()
        self._limit_name = "max_completion_tokens" if openai_reasoner else "max_tokens"
        self._room = THINKING_TOKENS if spec.thinks else 0
        self._room_ceiling = THINKING_TOKENS

    def settings(self, sampling: Sampling, stream: bool) -> dict[str, Any]:
        temperature = TEMPERATURE if sampling.temperature is None else sampling.temperature
        wanted = {"temperature": temperature, "top_p": TOP_P, "seed": sampling.seed}
        given: dict[str, Any] = {**wanted, "stream_options": {"include_usage": True} if stream else None}
        kept = (name for name in given if name not in self._dropped or _is_binding(sampling, name))
        return {
            self._limit_name: sampling.limit(self._room),
            **{name: given[name] for name in kept if given[name] is not None},
        }

    def adapt(self, refusal: str, sampling: Sampling, sent: dict[str, Any]) -> bool:
        """Learn from a refusal of `sent`. Returns whether another attempt would differ."""
        if "max_completion_tokens" in refusal and "max_tokens" in sent and "support" in refusal.lower():
            self._limit_name = "max_completion_tokens"
            self.make_room(sampling, sent)  # only reasoning models insist on that name
            return True
        if re.search(r"max_(\w+_)?tokens|context.?length", refusal) and not sampling.max_tokens:
            room = token_limit(sent) - sampling.limit()
            if room:  # more than this model can give
                self._room = self._room_ceiling = min(self._room, room // 2 if room > MAX_TOKENS else 0)
                return True
        for name in _OPTIONAL:
            if name in sent and re.search(rf"\b{name}\b", refusal):
                if _is_binding(sampling, name):
                    raise InputError(f"{self._name} refuses --{name} {sent[name]}. Leave it out. {refusal}")
                self._dropped.add(name)
                return True
        return False

    def make_room(self, sampling: Sampling, sent: dict[str, Any]) -> bool:
        """The model thinks. Returns whether the next attempt has more room for that than `sent` had."""
        self._room = self._room_ceiling
        return token_limit(sent) < sampling.limit(self._room)


def token_limit(settings: dict[str, Any]) -> int:
    return int(settings.get("max_tokens") or settings["max_completion_tokens"])


def _is_binding(sampling: Sampling, name: str) -> bool:
    """Whether leaving the setting out would go against the user. Left out, the temperature is 1."""
    value = getattr(sampling, name, None)
    return value is not None and (name, value) != ("temperature", 1)
