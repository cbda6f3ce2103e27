"""What a method knows about a model: a request goes in, and a reply comes out."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from dpgcli.records import Json, Message, message_text

# The paper's settings.
MAX_TOKENS = 1024
TEMPERATURE = 0.0
TOP_P = 0.9

# Added to the default token limit for a model that thinks before it answers.
THINKING_TOKENS = 16_384

# Receives the whole text so far, so that a retry can start it over.
OnText = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class Sampling:
    """What the user asked for. None leaves the choice to dpg, which may adapt it to the model."""

    max_tokens: int | None = None
    temperature: float | None = None
    seed: int | None = None
    answer_tokens: int | None = None  # in place of MAX_TOKENS: unlike `max_tokens`, thinking comes on top
    provider_defaults: bool = False  # leave what is None to the provider, and not to the paper

    def limit(self, room_to_think: int = 0) -> int:
        return self.max_tokens or (self.answer_tokens or MAX_TOKENS) + room_to_think


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    finish_reason: str = "stop"  # stop, length, loop or tool_calls
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    seconds: float = 0.0
    sent: Json = field(default_factory=dict)  # the settings that the model was given
    thought: bool = False  # thinking was taken out of the text
    scores: list[float] = field(default_factory=list)  # one for each of the request's choices
    tool_calls: list[Json] = field(default_factory=list)
    logprobs: list[Json] = field(default_factory=list)  # OpenAI's, if the request's params asked for them
    continued: bool = False  # the text goes on from the request's `start`
    cached: bool = False
    storable: bool = True  # False if dpg had to change the request, and that changed the reply
    estimated: bool = False  # a dry run's filler, in place of a reply

    @property
    def cut_off(self) -> bool:
        return self.finish_reason in ("length", "loop")


@dataclass(frozen=True, slots=True)
class Request:
    messages: list[Message]
    sampling: Sampling = Sampling()
    draw: str = ""  # tells apart several samples of the same request
    params: Json = field(default_factory=dict)  # further fields of a chat completion, such as `tools`
    raw: bool = False  # continue the message as it is, with no chat template
    own_system: bool = False  # the system message is dpg's, so it may be moved into the user's turn
    typical_tokens: int = 500  # the length that a dry run assumes for the reply
    usable: Callable[[Reply], bool] | None = None  # a reply that fails this is not stored or replayed
    start: str = ""  # the reply's first words, for a model that can continue them
    until: str = ""  # a regular expression that ends a continued reply once it is found there
    thought: str = ""  # stands as the model's own thinking, for a model that `takes_thought`
    # Only a model in this process can follow these two.
    avoid_repeats: bool = False  # steer away from repeated phrases
    opening_bias: dict[str, float] = field(default_factory=dict)  # added to these tokens' logits, at first
    choices: tuple[str, ...] = ()  # give the log-probability of each as the next token, and stop

    @property
    def seed(self) -> int | None:
        """The user's seed, varied for each draw so that the draws differ."""
        if self.sampling.seed is None or not self.draw:
            return self.sampling.seed
        return int.from_bytes(hashlib.sha256(f"{self.sampling.seed} {self.draw}".encode()).digest()[:4]) >> 1


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def gives_logprobs(self) -> bool:
        """Whether it can score a request's `choices`."""
        ...

    @property
    def shares_device(self) -> bool:
        """Whether it computes in this process, where its calls are batched."""
        ...

    @property
    def takes_thought(self) -> bool:
        """Whether it can be handed a request's `thought`."""
        ...

    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        """A whole reply with an answer in it. Raises CallFailed or RunStopped otherwise."""
        ...


class Backend(Protocol):
    """What produces the replies that are not stored yet."""

    async def complete(self, request: Request, on_text: OnText | None) -> Reply: ...

    async def close(self) -> None: ...


def without_system_role(messages: list[Message]) -> list[Message]:
    """The conversation with its system message moved to the start of the next one."""
    system, first, *rest = messages
    return [Message(role="user", content=f"{message_text(system)}\n\n{message_text(first)}"), *rest]
