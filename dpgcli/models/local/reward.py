"""Reward models, each family given its input as it was trained on it."""

import asyncio
import time
from concurrent.futures import Executor
from typing import Any, Self

import torch

from dpgcli.engine.device import device_guard
from dpgcli.engine.factory import context_length
from dpgcli.errors import InputError
from dpgcli.models.base import OnText, Reply, Request
from dpgcli.models.budget import Usage
from dpgcli.models.local import loading
from dpgcli.models.local.chat import Chat
from dpgcli.models.local.weights import Weights
from dpgcli.records import Message, message_text
from dpgcli.text import fill

BATCH_TOKENS = 4096
# The paper's reward model was trained on this wrapping of the prompt.
HELPFUL_REWARD = "\n\nHuman: {prompt} \n\nAssistant:"

Encoded = dict[str, list[int]]


class RewardModel:
    def __init__(self, network: Any, tokenizer: Any, compute: Executor, usage: Usage) -> None:
        if network.config.num_labels != 1:
            raise InputError(
                f"a reward model gives one score, and this one gives {network.config.num_labels}"
            )
        self._network = network
        network.config.use_cache = False  # a decoder would keep every layer's keys and values, for nothing
        self._tokenizer = tokenizer
        self._chat = Chat(tokenizer)
        self._pad = network.config.pad_token_id
        self._limit = min(context_length(network), tokenizer.model_max_length)
        self._compute = compute
        self._usage = usage
        self._waiting: list[tuple[Encoded, asyncio.Future[float]]] = []
        self._pump: asyncio.Task[None] | None = None

    @classmethod
    def load(cls, weights: Weights, compute: Executor, usage: Usage) -> Self:
        device = loading.pick_device()
        dtype = torch.float32 if device.type == "cpu" else None  # bfloat16 rounds close scores into ties
        network = loading.load_network(weights, device, "AutoModelForSequenceClassification", dtype)
        return cls(network, loading.load_tokenizer(weights), compute, usage)

    def encode(self, prompt: str, response: str) -> Encoded:
        tokenizer = self._tokenizer
        if not tokenizer.chat_template and self._network.config.model_type != "gpt2":
            pair = tokenizer(
                prompt, response, truncation=True, max_length=self._limit, split_special_tokens=True
            )
            return {name: pair[name] for name in ("input_ids", "token_type_ids") if name in pair}
        tokens = self._wrapped(prompt, response)
        while (excess := len(tokens) - self._limit) > 0 and (prompt or response):
            # The texts are cut, the longer first, so that the wrapping around them stays whole.
            asked, said = (tokenizer.encode(text, add_special_tokens=False) for text in (prompt, response))
            room = max(0, len(asked) + len(said) - excess)
            keep = min(len(asked), max(room // 2, room - len(said)))
            prompt, response = self._chat.decode(asked[:keep]), self._chat.decode(said[: room - keep])
            prompt, response = prompt.rstrip("\ufffd"), response.rstrip("\ufffd")
            tokens = self._wrapped(prompt, response)
        return {"input_ids": tokens}

    def _wrapped(self, prompt: str, response: str) -> list[int]:
        if self._tokenizer.chat_template:
            exchange = [Message(role="user", content=prompt), Message(role="assistant", content=response)]
            return self._chat.encode(self._chat.render(exchange, reply=False))
        question = fill(HELPFUL_REWARD, prompt=prompt)
        return list(self._tokenizer(question, response.strip(), split_special_tokens=True)["input_ids"])

    @torch.inference_mode()
    @device_guard()
    def scores(self, batch: list[Encoded]) -> list[float]:
        lengths = [len(item["input_ids"]) for item in batch]
        if self._pad is None:
            # A decoder scores the last token that is not padding, so the pad must not be one that ends a row.
            endings = {item["input_ids"][-1] for item in batch}
            self._network.config.pad_token_id = min(set(range(len(batch) + 1)) - endings)
        columns = {name: [item[name] for item in batch] for name in batch[0]}
        columns["attention_mask"] = [[1] * length for length in lengths]
        inputs = {}
        for name, rows in columns.items():
            pad = self._network.config.pad_token_id if name == "input_ids" else 0
            padded = [row + [pad] * (max(lengths) - len(row)) for row in rows]
            inputs[name] = torch.tensor(padded, device=self._network.device)
        return list(self._network(**inputs).logits[:, 0].float().tolist())

    async def complete(self, request: Request, on_text: OnText | None) -> Reply:
        started = time.monotonic()
        encoded = self.encode(*map(message_text, request.messages))
        score = asyncio.get_running_loop().create_future()
        self._waiting.append((encoded, score))
        if not self._pump or self._pump.done():
            self._pump = asyncio.create_task(self._drive())
        scores, length = [await score], len(encoded["input_ids"])
        finish = "length" if length >= self._limit - 2 else "stop"
        reply = Reply("", finish, length, 0, 0.0, round(time.monotonic() - started, 3), scores=scores)
        self._usage.add(reply)
        return reply

    async def _drive(self) -> None:
        while self._waiting:
            # Rows of like length go together, so little of a batch is padding.
            self._waiting.sort(key=lambda item: -len(item[0]["input_ids"]))
            size = max(1, BATCH_TOKENS // len(self._waiting[0][0]["input_ids"]))
            batch = [item for item in self._waiting[:size] if not item[1].done()]
            del self._waiting[:size]
            if not batch:
                continue
            work = asyncio.get_running_loop().run_in_executor(
                self._compute, self.scores, [row for row, _ in batch]
            )
            await asyncio.wait([work])
            for index, (_, score) in enumerate(batch):
                if score.done():
                    continue
                if error := work.exception():
                    score.set_exception(error)
                else:
                    score.set_result(work.result()[index])

    async def close(self) -> None:
        if self._pump:
            await asyncio.wait([self._pump])
