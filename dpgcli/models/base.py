"""What a method knows about a model: a request goes in, a reply comes out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from dpgcli.records import Message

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

    def limit(self, room_to_think: int = 0) -> int:
        return self.max_tokens or (self.answer_tokens or MAX_TOKENS) + room_to_think


@dataclass(frozen=True, slots=True)
class Request:
    messages: list[Message]
    sampling: Sampling = Sampling()
    sample: str = ""  # tells apart several draws of the same request
    raw: bool = False  # continue the message as it is, with no chat template
    typical_tokens: int = 500  # the length that a dry run assumes for the reply
    # For local models only:
    start: str = ""  # the reply's first words
    until: str = ""  # a regular expression that ends the reply once it is found there
    choices: tuple[str, ...] = ()  # give the log-probability of each as the next token, and stop


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    finish_reason: str = "stop"
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    seconds: float = 0.0
    sent: dict[str, Any] = field(default_factory=dict)  # the settings that the model was given
    thought: bool = False  # thinking was taken out of the text
    scores: list[float] = field(default_factory=list)  # one for each of the request's choices
    cached: bool = False
    estimated: bool = False  # a dry run's filler, in place of a reply

    @property
    def cut_off(self) -> bool:
        return self.finish_reason == "length"


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def local(self) -> bool: ...

    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        """A reply with an answer in it. Raises CallFailed or RunStopped otherwise."""
        ...


class Reward(Protocol):
    async def score(self, prompt: str, response: str) -> Reply:
        """A reply whose one score says how good `response` is."""
        ...


class Backend(Protocol):
    """What produces the replies that are not stored yet."""

    async def complete(self, request: Request, on_text: OnText | None) -> Reply: ...

    async def close(self) -> None: ...
