"""Every other provider, through LiteLLM."""

import logging
import os
import warnings
from collections.abc import AsyncIterator
from typing import Any

from dpgcli.models.base import Request
from dpgcli.models.names import Spec
from dpgcli.models.remote.wire import Malformed

_NO_TIMEOUT = 7 * 24 * 3600  # LiteLLM's is per read and cannot be turned off; ours covers the whole attempt


class Provider:
    def __init__(self, spec: Spec) -> None:
        # Unless told otherwise, importing LiteLLM fetches its tables and loads the nearest .env file.
        os.environ["LITELLM_MODE"] = "PRODUCTION"
        os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
        os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
        for name, value in os.environ.items():
            if name.endswith(("_KEY", "_TOKEN")) and value != value.strip():
                os.environ[name] = value.strip()
        import litellm

        litellm.suppress_debug_info = True
        logging.getLogger("LiteLLM").disabled = True
        warnings.filterwarnings("ignore", message="Pydantic serializer warnings")
        warnings.filterwarnings("ignore", message="coroutine 'Logging")
        self._litellm = litellm
        self._model = spec.model

    async def send(self, request: Request, settings: dict[str, Any], stream: bool) -> AsyncIterator[Any]:
        options = {"model": self._model, "max_retries": 0, "timeout": _NO_TIMEOUT, **settings}
        if request.raw:
            prompt = request.messages[-1]["content"]
            options.pop("stream_options", None)
            yield (await self._litellm.atext_completion(prompt=prompt, **options)).model_dump()
            return
        response = await self._litellm.acompletion(messages=request.messages, stream=stream, **options)
        if not stream:
            yield response.model_dump()
            return
        try:
            async for chunk in response:
                yield chunk.model_dump()
        finally:
            await response.aclose()
        # LiteLLM closes a stream that just stops with a "stop" of its own making.
        if not (response.received_finish_reason or response.intermittent_finish_reason):
            raise Malformed("the stream ended before the reply did")

    async def close(self) -> None:
        await self._litellm.close_litellm_async_clients()
