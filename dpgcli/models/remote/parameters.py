"""Fitting a request's settings to what a remote model accepts.

A refusal can teach two things. A fact about the model, such as "it takes no temperature", goes into
`ModelTraits` and serves every later request. A fact about one request, such as "it leaves room for only
500 new tokens", stays in that request's `ParameterAdapter`.
"""

import re
from dataclasses import dataclass, field, replace

from dpgcli.errors import InputError
from dpgcli.models.base import TEMPERATURE, THINKING_TOKENS, TOP_P, Request, without_system_role
from dpgcli.models.names import Spec
from dpgcli.models.remote.failures import Failure, Kind
from dpgcli.records import Json

# In the order of least loss: of "temperature and top_p cannot both be given", top_p goes.
_OPTIONAL = ("stream_options", "top_p", "temperature", "seed")
_LEAST_LIMIT = 32  # tokens


@dataclass
class ModelTraits:
    thinks: bool
    limit_name: str = "max_tokens"
    refused: set[str] = field(default_factory=set)
    has_system_role: bool | None = None  # None until a request has shown it


def known_traits(spec: Spec) -> ModelTraits:
    if spec.kind != "openai":
        return ModelTraits(spec.thinks)
    recent = spec.thinks or re.match(r"gpt-[5-9]", spec.model)
    refused = {"temperature", "top_p"} if spec.thinks else set()
    return ModelTraits(spec.thinks, "max_completion_tokens" if recent else "max_tokens", refused)


class ParameterAdapter:
    """The settings of one request, over its attempts. With `must_limit`, a token limit is always sent."""

    def __init__(self, spec: Spec, traits: ModelTraits, request: Request, must_limit: bool) -> None:
        self._spec = spec
        self._traits = traits
        self._request = request
        self._must_limit = must_limit
        self._ceiling: int | None = None  # set once this request has proved too large
        self._without_system = request.own_system and traits.has_system_role is False

    @property
    def shrunken(self) -> bool:
        return self._ceiling is not None

    @property
    def limit(self) -> int:
        sampling = self._request.sampling
        wanted = sampling.limit(THINKING_TOKENS * self._traits.thinks)
        return sampling.max_tokens or min(filter(None, (wanted, self._ceiling, self._spec.max_output_tokens)))

    def request(self) -> Request:
        if self._without_system:
            return replace(self._request, messages=without_system_role(self._request.messages))
        return self._request

    def settings(self, stream: bool) -> Json:
        sampling = self._request.sampling
        wanted: Json = {} if sampling.provider_defaults else {"temperature": TEMPERATURE, "top_p": TOP_P}
        if (
            self._must_limit
            or sampling.max_tokens
            or sampling.answer_tokens
            or not sampling.provider_defaults
        ):
            wanted = {self._traits.limit_name: self.limit, **wanted}
        if sampling.temperature is not None:
            wanted["temperature"] = sampling.temperature
        if sampling.seed is not None:
            wanted["seed"] = self._request.seed
        if stream:
            wanted["stream_options"] = {"include_usage": True}
        kept = (name for name in wanted if name not in self._traits.refused or self._is_binding(name))
        return {name: wanted[name] for name in kept} | self._request.params

    def adapt(self, failure: Failure, sent: Json) -> bool:
        """Learn from the failure of an attempt with `sent`. Returns whether another would differ."""
        text = str(failure)
        if failure.kind in (Kind.REFUSED, Kind.TOO_LONG):
            if "max_tokens" in sent and "max_completion_tokens" in text and "support" in text.lower():
                self._traits.limit_name = "max_completion_tokens"
                self._traits.thinks = True  # only reasoning models insist on that name
                return True
            if self._shrink(failure, sent) or self._drop(failure, sent):
                return True
        # A chat template that has no system role can also fail as a server's error.
        about_roles = failure.kind is Kind.TRANSIENT and re.search(r"\b(system role|roles)\b", text, re.I)
        untried = self._request.own_system and not self._without_system and not self._traits.has_system_role
        if untried and (failure.kind is Kind.REFUSED or about_roles):
            self._without_system = True
            return True
        return False

    def make_room_to_think(self, sent: Json) -> bool:
        """Note that the model thinks. Returns whether the next attempt has more room than `sent` had."""
        self._traits.thinks = True
        return bool(sent.get(self._traits.limit_name, self.limit) < self.limit)

    def succeeded(self) -> None:
        if self._request.own_system:
            self._traits.has_system_role = not self._without_system

    def _shrink(self, failure: Failure, sent: Json) -> bool:
        """Halve dpg's own token limit if that may be what does not fit."""
        limit = sent.get("max_tokens") or sent.get("max_completion_tokens") or 0
        blamed = failure.status == 413 or re.search(rf"max_\w*tokens|completion|\b{limit}\b", str(failure))
        too_long_to_think = failure.kind is Kind.TOO_LONG and limit > self._request.sampling.limit()
        if self._request.sampling.max_tokens or limit < 2 * _LEAST_LIMIT or not (blamed or too_long_to_think):
            return False
        self._ceiling = limit // 2
        return True

    def _drop(self, failure: Failure, sent: Json) -> bool:
        for name in _OPTIONAL:
            if name in sent and name not in self._request.params and re.search(rf"\b{name}\b", str(failure)):
                if not self._is_binding(name):
                    if self._request.sampling.provider_defaults and name != "stream_options":
                        return False  # the value is this request's own, so it says nothing of the model
                    self._traits.refused.add(name)
                    return True
                if not self._request.sampling.provider_defaults:
                    raise InputError(
                        f"{self._spec.name} refuses --{name} {sent[name]}. Leave it out. {failure}"
                    )
        return False

    def _is_binding(self, name: str) -> bool:
        """Whether leaving the setting out would go against the user. Left out, the temperature is 1."""
        return name == "temperature" and self._request.sampling.temperature not in (None, 1)
