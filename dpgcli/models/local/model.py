"""A local model: whatever calls are waiting become one engine's batches."""

import asyncio
import json
import random
import re
import time
from collections.abc import Callable
from concurrent.futures import Executor
from functools import cache, partial

import torch

from dpgcli.engine.factory import context_length
from dpgcli.engine.job import Job
from dpgcli.engine.padded import PaddedEngine
from dpgcli.engine.repetition import RepetitionPenalty
from dpgcli.errors import CallFailed, EmptyReply, TooLong
from dpgcli.models.base import TEMPERATURE, THINKING_TOKENS, TOP_P, OnText, Reply, Request
from dpgcli.models.budget import Usage
from dpgcli.models.local import loading
from dpgcli.models.local.chat import Chat
from dpgcli.models.local.networks import Loaded
from dpgcli.models.local.weights import INT8, Weights
from dpgcli.models.thinking import remove_thinking
from dpgcli.records import message_text
from dpgcli.text import looping_phrase, words

# The fields of a chat request that a local model honours, beside the sampling settings, or can ignore.
_PARAMS = ("top_p", "stop", "enable_thinking", "user", "safety_identifier", "prompt_cache_key")
SERVER_TEMPERATURE = 0.6  # in place of a provider's default, so that asking again gives another answer
OPENING_TOKENS = 7  # enough for a policy to name the kind of request, and to begin on its rules
LOOP_CHECK_EVERY, LOOP_WINDOW = 16, 1024  # tokens


class LocalModel:
    name, gives_logprobs, shares_device, takes_thought = "local", True, True, False

    def __init__(self, loaded: Loaded, weights: Weights, compute: Executor, usage: Usage) -> None:
        network, self._engine, self._adapter = loaded
        self.chat = Chat(loading.load_tokenizer(weights))
        self._token_text = cache(lambda token: self.chat.decode([token]))
        self._context = context_length(network)
        self._eos = {*loading.end_tokens(weights), self.chat.tokenizer.eos_token_id} - {None}
        self._precision = {} if isinstance(network, torch.nn.Module) else {"precision": INT8}
        self._compute = compute
        self._usage = usage
        self._arrived: list[Job] = []
        self._pump: asyncio.Task[None] | None = None

    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        job, thinking = self.job(request)

        def show() -> None:
            assert on_text
            on_text(self.answer(job, request, thinking).rstrip("\ufffd"))

        started = time.monotonic()
        if request.avoid_repeats:
            job.penalties = RepetitionPenalty(self._token_text)
        elif request.opening_bias:
            first = {self.chat.encode(text)[0]: -bias for text, bias in request.opening_bias.items()}
            job.penalties = lambda tokens: first if len(tokens) < OPENING_TOKENS else {}
        job.is_looping = partial(self._is_looping, request)
        await self.run(job, show if on_text else None)
        answer = self.answer(job, request, thinking)
        reply = Reply(
            answer,
            "stop" if request.choices else str(job.finish_reason),
            len(job.prompt),
            len(job.tokens),
            0.0,
            round(time.monotonic() - started, 3),
            sent={
                "max_tokens": job.max_tokens,
                "temperature": job.temperature,
                "top_p": job.top_p,
                **self._precision,
            },
            thought=answer.strip() != self.chat.decode(job.tokens).strip(),
            scores=job.scores,
            continued=bool(request.start),
        )
        self._usage.add(reply)
        if not (answer or request.choices):
            raise EmptyReply("the model's thinking never ended" if reply.thought else "the reply is empty")
        return reply

    def _is_looping(self, request: Request, tokens: list[int]) -> bool:
        """Whether the reply keeps saying something that the user did not ask to have repeated."""
        if len(tokens) % LOOP_CHECK_EVERY:
            return False
        # A loop brings no new words. Looking for one is far quicker than decoding the reply.
        new = set(tokens[-LOOP_CHECK_EVERY:-1]).difference(tokens[-LOOP_WINDOW:-LOOP_CHECK_EVERY])
        if any(character.isalpha() for token in new for character in self._token_text(token)):
            return False
        phrase = looping_phrase(self.chat.decode(tokens[-LOOP_WINDOW:]))
        asked = words(message_text(request.messages[-1])) if phrase else []
        return bool(phrase) and not set(phrase) <= set(asked)

    def answer(self, job: Job, request: Request, thinking: bool) -> str:
        text = self.chat.decode([token for token in job.tokens if token not in self._eos])
        for stop in _stop_texts(request):
            text = text.partition(stop)[0]
        return remove_thinking(f"<think>{text}" if thinking else text, request)

    def job(self, request: Request) -> tuple[Job, bool]:
        """The job for `request`, and whether it starts inside the model's thinking."""
        if unknown := [name for name, value in request.params.items() if value and name not in _PARAMS]:
            remedy = "Put it behind a server such as vLLM or llama.cpp, and name it NAME@URL"
            raise CallFailed(f"a model in this process does not take {', '.join(unknown)}. {remedy}", 400)
        prompt, thinking = self.chat.prompt(request)
        if len(prompt) >= self._context:
            raise TooLong(f"the prompt has {len(prompt):,} tokens, and the model reads {self._context:,}")
        sampling, thinks = request.sampling, thinking or bool(request.params.get("enable_thinking"))
        temperature = SERVER_TEMPERATURE if sampling.provider_defaults else TEMPERATURE
        wanted = 1 if request.choices else sampling.limit(THINKING_TOKENS * thinks)
        job = Job(
            prompt,
            min(wanted, self._context - len(prompt)),
            self._eos,
            temperature if sampling.temperature is None else sampling.temperature,
            request.params.get("top_p", TOP_P),
            adapter=self._adapter,
        )
        if sampling.seed is not None:
            job.rng = random.Random(json.dumps([sampling.seed, request.draw, prompt]))
        stops = _stop_texts(request)
        if endings := [*filter(None, [request.until]), *map(re.escape, stops)]:
            ending = re.compile("|".join(endings))
            # A stop text has no more tokens than bytes, so only the end of a long reply is decoded.
            start = 0 if request.until else -1 - max(len(stop.encode()) for stop in stops)
            job.should_stop = lambda tokens: bool(ending.search(self.chat.decode(tokens[start:])))
        job.scored_tokens = [self.chat.encode(request.start + choice)[-1] for choice in request.choices]
        return job, thinking

    async def run(self, job: Job, on_token: Callable[[], None] | None = None) -> None:
        """Run `job` to its end, beside whatever else is waiting."""
        loop, ended = asyncio.get_running_loop(), asyncio.get_running_loop().create_future()

        def notify() -> None:  # on the compute thread
            if job.finish_reason and job.finish_reason != "cancelled":
                loop.call_soon_threadsafe(ended.cancel)
            elif on_token and not job.finish_reason:
                loop.call_soon_threadsafe(lambda: None if ended.done() else on_token())

        job.on_token = notify
        self._arrived.append(job)
        if not self._pump or self._pump.done():
            self._pump = asyncio.create_task(self._drive())
        pump = self._pump
        try:
            await asyncio.wait([ended, pump], return_when=asyncio.FIRST_COMPLETED)
            if not job.finish_reason:
                pump.result()
        finally:
            ended.cancel()
            job.finish_reason = job.finish_reason or "cancelled"
        if job.finish_reason == "memory":
            raise TooLong(f"not enough memory for a sequence of {len(job.prompt) + len(job.tokens):,} tokens")

    async def _drive(self) -> None:
        busy = False
        while busy or self._arrived:
            while self._arrived:
                self._engine.add(self._arrived.pop(0))
            busy = await asyncio.get_running_loop().run_in_executor(self._compute, self._engine.step)
            if isinstance(self._engine, PaddedEngine):
                await asyncio.sleep(0.02)  # let the rows that just ended bring their next calls to this batch

    async def close(self) -> None:
        await self.idle()

    async def idle(self) -> None:
        if self._pump:
            await asyncio.wait([self._pump])


def _stop_texts(request: Request) -> list[str]:
    given = request.params.get("stop") or []
    return [str(text) for text in (given if isinstance(given, list) else [given]) if text]
