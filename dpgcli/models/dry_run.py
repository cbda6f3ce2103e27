"""What a dry run calls in place of a model: it counts the call and guesses its size."""

import hashlib

from dpgcli.models.base import OnText, Reply, Request
from dpgcli.models.budget import Usage
from dpgcli.models.names import Spec
from dpgcli.models.prices import Tokens
from dpgcli.records import message_text

BYTES_PER_TOKEN = 4
THINKING_GUESS = 1000


class Estimator:
    def __init__(self, spec: Spec, usage: Usage) -> None:
        self._spec = spec
        self._usage = usage
        self._seen: set[int] = set()

    async def complete(self, request: Request, on_text: OnText | None) -> Reply:
        sent = "".join(map(message_text, request.messages)).encode()
        input_tokens = len(sent) // BYTES_PER_TOKEN + 1
        visible = min(request.typical_tokens, request.sampling.limit())
        output_tokens = visible + THINKING_GUESS * self._spec.thinks
        cost = self._spec.price.cost(Tokens(input_tokens, output_tokens)) if self._spec.price else None
        # Filler of the guessed size makes later calls as long, and as distinct, as they will be.
        filler = hashlib.shake_128(sent + f"{self._spec.name} {request.draw}".encode()).hexdigest(
            max(4, visible * BYTES_PER_TOKEN // 2)
        )
        scores = [0.0] * (len(request.choices) or 1)
        reply = Reply(filler, "stop", input_tokens, output_tokens, cost, scores=scores, estimated=True)
        call = hash((filler, request.start, request.sampling))
        if call in self._seen:  # a real run would have stored it by now
            self._usage.cached += 1
        else:
            self._usage.add(reply)
        self._seen.add(call)
        return reply

    async def close(self) -> None:
        """Nothing was opened."""
