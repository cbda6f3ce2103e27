"""Every provider but OpenAI, through LiteLLM."""

import contextlib
import logging
import os
import re
import sys
import warnings
from collections.abc import AsyncIterator
from typing import Any

from dpgcli.errors import InputError
from dpgcli.models.base import Request
from dpgcli.models.names import Spec
from dpgcli.models.remote import http_guard
from dpgcli.models.remote.completion import ErrorResponse, Malformed
from dpgcli.records import Json, message_text

_NO_TIMEOUT = 7 * 24 * 3600  # LiteLLM's is per read and cannot be turned off; ours covers the whole attempt
_OPENAI_PROVIDERS = ("openai", "text-completion-openai", "aiohttp_openai")
# Keys that LiteLLM falls back on, and the providers that they belong to.
_KEY_OWNERS = {"OPENAI_API_KEY": _OPENAI_PROVIDERS, "ANTHROPIC_API_KEY": ("anthropic", "anthropic_text")}
_FINISH_REASON = re.compile(rb'"finish_reason":\s*(?:"([^"]*)"|null)')
_LEAST_OLLAMA_CONTEXT = 8192


def _import_litellm() -> Any:
    # Unless told otherwise, importing LiteLLM fetches its tables and loads the nearest .env file.
    os.environ["LITELLM_MODE"] = "PRODUCTION"
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
    for name, value in list(os.environ.items()):
        if name.endswith(("_KEY", "_TOKEN")) and value != value.strip():
            os.environ[name] = value.strip()
    import litellm

    litellm.suppress_debug_info = True
    logging.getLogger("LiteLLM").disabled = True
    warnings.filterwarnings("ignore", message="Pydantic serializer warnings")
    warnings.filterwarnings("ignore", message="coroutine 'Logging")
    for library in filter(None, map(sys.modules.get, ("httpx", "httpx2"))):
        http_guard.install(library)
    return litellm


class LiteLLMTransport:
    def __init__(self, spec: Spec) -> None:
        self._litellm, self._spec = _import_litellm(), spec
        self._provider = spec.endpoint.partition(" ")[0]
        # LiteLLM's `ollama/` route loses the reason why a reply ended. Its chat route keeps it.
        self._chat_model = re.sub("^ollama/", "ollama_chat/", spec.model)
        self._ollama_context = _LEAST_OLLAMA_CONTEXT
        prefix = self._provider.upper().replace("-", "_")
        self.key_variable = f"{prefix}_API_KEY"
        if self._provider in self._litellm.openai_compatible_providers or self._provider == "custom_openai":
            self._require_own_key_and_address(prefix)
        environment = os.environ.items()
        foreign = (
            os.environ.get(name) for name, owners in _KEY_OWNERS.items() if self._provider not in owners
        )
        # A user who puts the same key in the provider's own variable means it to go there.
        own = {
            spec.key,
            *(value for name, value in environment if name.startswith(prefix.partition("_")[0] + "_")),
        }
        self._foreign_keys = [key for key in foreign if key and len(key) >= 8 and key not in own]

    def _require_own_key_and_address(self, prefix: str) -> None:
        """LiteLLM would use OpenAI's in place of either."""
        spec = self._spec
        given = {"api_key": spec.key or None, "api_base": spec.params.get("api_base")}
        try:
            _, _, key, address = self._litellm.get_llm_provider(spec.model, **given)
        except Exception as error:
            raise InputError(f"{spec.name}: {' '.join(str(error).split())[:300]}") from None
        if not address:
            raise InputError(f"{spec.name} needs its server's address. Set {prefix}_API_BASE")
        if not (key or spec.key):
            listed = self._litellm.validate_environment(spec.model)["missing_keys"]
            variables = dict.fromkeys([self.key_variable, *(name for name in listed if "OPENAI" not in name)])
            raise InputError(f"{spec.name} needs a key. Set {' or '.join(variables)}")

    async def can_continue(self) -> bool:
        return False

    async def send(self, request: Request, settings: Json, stream: bool) -> AsyncIterator[Any]:
        is_openai = self._provider in _OPENAI_PROVIDERS
        exchange = http_guard.Exchange(self._spec.name, self.key_variable, self._foreign_keys, is_openai)
        http_guard.current_exchange.set(exchange)
        try:
            async for body in self._bodies(request, self._options(request, settings), stream):
                yield body
        except Exception as error:
            raise exchange.refusal or _providers_error(exchange) or error from None
        finally:
            http_guard.current_exchange.set(None)
        if failure := _providers_error(exchange):
            raise failure
        # In a stream, LiteLLM turns an ending that it does not know, or the lack of one, into "stop".
        if endings := _FINISH_REASON.findall(exchange.tail):
            if not any(endings):
                raise Malformed("the response does not say that the reply is finished")
            yield {"choices": [{"finish_reason": next(filter(None, reversed(endings))).decode()}]}

    def _options(self, request: Request, settings: Json) -> Json:
        options = {"max_retries": 0, "timeout": _NO_TIMEOUT, **settings}
        if self._spec.key:
            options["api_key"] = self._spec.key
        if self._spec.headers:
            options["extra_headers"] = dict(self._spec.headers)
        if self._provider.startswith("ollama"):
            # Ollama silently cuts a prompt to its context. It reloads the model when that changes, so the
            # size only ever doubles.
            size = sum(len(message_text(message).encode()) for message in request.messages) // 2
            while self._ollama_context < size + settings.get("max_tokens", 0):
                self._ollama_context *= 2
            options.setdefault("num_ctx", self._ollama_context)
        return options

    async def _bodies(self, request: Request, options: Json, stream: bool) -> AsyncIterator[Any]:
        if request.raw:
            options.pop("stream_options", None)
            prompt = request.messages[-1]["content"]
            yield (
                await self._litellm.atext_completion(model=self._spec.model, prompt=prompt, **options)
            ).model_dump()
            return
        messages = [dict(message) for message in request.messages]  # LiteLLM edits them in place
        response = await self._litellm.acompletion(self._chat_model, messages, stream=stream, **options)
        if not stream:
            yield response.model_dump()
            return
        async with contextlib.aclosing(response):
            async for chunk in response:
                yield chunk.model_dump()
        if not (response.received_finish_reason or response.intermittent_finish_reason):
            raise Malformed("the response does not say that the reply is finished")

    async def close(self) -> None:
        await self._litellm.close_litellm_async_clients()


def _providers_error(exchange: http_guard.Exchange) -> ErrorResponse | None:
    """The error in the provider's own response, if that holds one."""
    if not (response := exchange.response):
        return None
    body = http_guard.parse_body(exchange.tail)
    if response.is_error or (isinstance(body, dict) and body.get("error")):
        return ErrorResponse(response.status_code, body, response.headers)
    return None
