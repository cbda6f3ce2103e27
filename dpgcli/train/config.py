"""A run's settings: defaults, a TOML file, then options."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from dpgcli.errors import InputError

PAPERS_DATA = "THUDM/BPO"
PAPERS_REWARD = "Ray2333/gpt2-large-helpful-reward_model"
# These can differ when a run is resumed. Any other change would make it another run.
ADJUSTABLE = {"steps", "save_every", "micro_batch_tokens", "concurrency", "rpm", "max_cost", "hostfile"}


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    policy: str
    objective: Literal["remax", "sft"] = "remax"
    style: Literal["dpg", "bpo", "pas"] = "dpg"
    template: str | None = None
    raw: bool = False
    guard: bool = True
    data: str = PAPERS_DATA
    field: str | None = None
    derived_field: str | None = None
    held_out: int = Field(128, ge=0)
    max_prompt_tokens: int = Field(1024, gt=0)

    responder: str | None = None
    reward: str = PAPERS_REWARD
    scored: Literal["derived", "example", "final"] = "example"
    samples: int = Field(3, gt=0)
    temperature: float = Field(1.0, ge=0)
    beta: float = Field(0.05, ge=0)
    fallback_penalty: float = Field(1.0, ge=0)
    max_rewrite_tokens: int = Field(256, gt=0)
    max_tokens: int = Field(1024, gt=0)

    lora_rank: int = Field(16, ge=0)  # 0 trains the full weights
    learning_rate: float | None = Field(None, gt=0)
    decay: bool = True
    max_grad_norm: float = Field(1.0, gt=0)
    batch_size: int = Field(16, gt=0)
    epochs: float = Field(1.0, gt=0)
    steps: int | None = Field(None, gt=0)
    micro_batch_tokens: int = Field(1024, gt=0)
    eval_every: int = Field(50, gt=0)
    save_every: int = Field(10, gt=0)
    seed: int = 0

    gpus: int | None = Field(None, gt=0)
    hostfile: str | None = None
    offload: bool = False
    deepspeed_config: str | None = None
    concurrency: int = Field(16, gt=0)
    rpm: float | None = Field(None, gt=0)
    max_cost: float | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _can_explore(self) -> Self:
        if not self.temperature:
            raise ValueError(
                "at temperature 0 a sampled rewrite equals its baseline, and nothing is learnt. Use 1"
            )
        return self

    @property
    def rate(self) -> float:
        return self.learning_rate or (1e-4 if self.lora_rank else 1e-6)

    @property
    def on_deepspeed(self) -> bool:
        return bool(self.gpus or self.hostfile or self.offload or self.deepspeed_config)


def read_settings(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def configure(settings: dict[str, Any]) -> Config:
    try:
        return Config(**settings)
    except ValidationError as error:
        raise InputError("; ".join(map(_problem, error.errors()))) from None


def _problem(error: Any) -> str:
    name = str(error["loc"][0]) if error["loc"] else ""
    if error["type"] == "extra_forbidden":
        near = difflib.get_close_matches(name, Config.model_fields, 1)
        return f"unknown setting {name!r}" + (f" (did you mean {near[0]!r}?)" if near else "")
    if error["type"] == "missing":
        return f"name the model to train with --{name}"
    return f"{name}: {error['msg']}" if name else str(error["msg"]).removeprefix("Value error, ")
