"""The prompts of a run: reading them, setting some aside, and their order."""

import random
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from dpgcli.client.answering import system_setter
from dpgcli.errors import InputError, require_extra
from dpgcli.files.fields import Fields
from dpgcli.files.prompts import Prompts
from dpgcli.judge.function import names_function
from dpgcli.methods.rewriter import Style, reason_to_pass_through
from dpgcli.records import Json, Prompt, Rewrite
from dpgcli.settings import Settings
from dpgcli.train.settings import TrainSettings

if TYPE_CHECKING:
    from dpgcli.models.local.chat import Chat

_DATA_SET = re.compile(r"[\w.-]+/[\w.-]+")
_FILE = re.compile(r"\.(jsonl?|ndjson|csv|tsv|txt|xlsx|gz|parquet)$", re.IGNORECASE)


@dataclass(frozen=True)
class Data:
    train: list[Prompt]
    held_out: list[Prompt]  # for choosing the best policy
    test: list[Prompt]  # for the verdict alone
    skipped: Counter[str]

    def counts(self) -> Json:
        sizes = {"train": len(self.train), "held_out": len(self.held_out), "test": len(self.test)}
        return sizes | {"skipped": dict(self.skipped)}


def load(config: TrainSettings, style: Style, chat: "Chat | None" = None, context: int = 0) -> Data:
    """The prompts that `ask` would derive from, split in three.

    A policy whose weights are trained has a `chat`, and takes only prompts that fit its `context` whole.
    """
    prompts: dict[str, Prompt] = {}
    skipped: Counter[str] = Counter()
    limit = min(config.max_prompt_tokens, context - config.max_rewrite_tokens)
    with_system = system_setter(config.system, Settings(encoding=config.encoding))
    for prompt in map(with_system, given := _prompts(config)):
        reason = reason_to_pass_through(prompt)
        if chat and config.objective == "sft":
            rewrite = (
                prompt.rewrite.derived_prompt
                if prompt.rewrite
                else Fields(prompt.meta).text("rewrite", "optimized_prompt")
            )
            prompt = replace(prompt, rewrite=Rewrite(rewrite))
            unusable = not rewrite or len(chat.encode(rewrite)) + 2 > config.max_rewrite_tokens
            reason = reason or (("long_rewrite" if rewrite else "no_rewrite") if unusable else None)
        if not reason and chat and len(chat.prompt(style.request(prompt))[0]) > limit:
            reason = "too_long"
        if not reason and prompt.content_id in prompts:  # it could land on both sides of the split
            reason = "repeated"
        if reason:
            skipped[reason] += 1
        else:
            prompts[prompt.content_id] = prompt if names_function(config.reward) else replace(prompt, meta={})
    skipped += Counter(unreadable=given.skipped)
    if not prompts:
        hint = ". Name the rewrites' field with --derived-field" if "no_rewrite" in skipped else ""
        raise InputError(f"{config.data} has no usable row. Skipped: {dict(skipped)}{hint}")
    if config.reward == "match" and not all(prompt.reference for prompt in prompts.values()):
        raise InputError(
            "the reward `match` needs a right answer in every row. Name their field with --reference-field"
        )
    shuffled = random.Random(config.seed).sample(list(prompts.values()), len(prompts))
    held_out = min(config.held_out, len(shuffled) // 5)
    test_from = len(shuffled) - min(config.test_prompts, len(shuffled) // 3)
    return Data(shuffled[held_out:test_from], shuffled[:held_out], shuffled[test_from:], skipped)


def _prompts(config: TrainSettings) -> Prompts:
    name = config.data
    on_hub = _DATA_SET.fullmatch(name) and not _FILE.search(name) and not Path(name).exists()
    if not (on_hub or Path(name).is_dir()):
        return Prompts(Path(name), config)
    require_extra("train", f"The data set {name}", "datasets")
    import datasets

    try:
        rows = datasets.load_dataset(name, split="train")
    except Exception as error:  # the hub's, the file readers' and the library's own
        raise InputError(
            f"{name} is not a file, and did not load as a data set: {str(error)[:300]}"
        ) from None
    # A published data set cannot be mended by the user, so its bad rows are skipped.
    return Prompts(rows, replace(config, skip_bad_rows=True), name)


def batch(prompts: list[Prompt], step: int, size: int, seed: int) -> list[Prompt]:
    """The prompts of `step`, counted from 1. They follow from its number alone."""
    places = (divmod(place, len(prompts)) for place in range((step - 1) * size, step * size))
    return [prompts[_order(len(prompts), seed, epoch)[index]] for epoch, index in places]


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> list[int]:
    return random.Random(f"{seed} {epoch}").sample(range(count), count)
