"""The prompts of a run: reading them, setting some aside, and their order."""

import random
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from dpgcli.derive import Style, reason_for_no_example
from dpgcli.errors import InputError, require_extra
from dpgcli.files.fields import Fields, Layout
from dpgcli.files.prompts import Prompts, content_id, prompts_in
from dpgcli.files.source import Source
from dpgcli.models.base import Request
from dpgcli.models.local.chat import Chat
from dpgcli.records import Derivation, Prompt
from dpgcli.train.config import Config

_DATA_SET = re.compile(r"[\w.-]+/[\w.-]+")
_FILE = re.compile(r"\.(jsonl?|ndjson|csv|tsv|txt)$", re.IGNORECASE)


@dataclass(frozen=True)
class Data:
    train: list[Prompt]
    held_out: list[Prompt]
    skipped: Counter[str]


def load(config: Config, style: Style, chat: Chat, context: int) -> Data:
    """The prompts that `ask` would derive from, and that fit whole. None is ever cut."""
    prompts: dict[str, Prompt] = {}
    skipped: Counter[str] = Counter()
    limit = min(config.max_prompt_tokens, context - config.max_rewrite_tokens)
    for prompt in _read(config.data, Layout(config.field, config.derived_field)):
        reason = reason_for_no_example(prompt, config.guard and config.objective == "remax")
        if config.objective == "sft":
            rewrite = (
                prompt.derivation.derived_prompt
                if prompt.derivation
                else Fields(prompt.meta).text("optimized_prompt")
            )
            prompt = replace(prompt, derivation=Derivation(rewrite))
            unusable = not rewrite or len(chat.encode(rewrite)) + 2 > config.max_rewrite_tokens
            reason = reason or (("long_rewrite" if rewrite else "no_rewrite") if unusable else None)
        if not reason and len(chat.prompt(Request(**style.request(prompt.prompt, local=True)))[0]) > limit:
            reason = "too_long"
        if not reason and content_id(prompt) in prompts:  # it could land on both sides of the split
            reason = "repeated"
        if reason:
            skipped[reason] += 1
        else:
            prompts[content_id(prompt)] = replace(prompt, meta={})
    if not prompts:
        hint = ". Name the rewrites' field with --derived-field" * ("no_rewrite" in skipped)
        raise InputError(f"{config.data} has no usable row. Skipped: {dict(skipped)}{hint}")
    shuffled = random.Random(config.seed).sample(list(prompts.values()), len(prompts))
    held_out = min(config.held_out, len(shuffled) // 5)
    return Data(shuffled[held_out:], shuffled[:held_out], skipped)


def _read(name: str, layout: Layout) -> Iterator[Prompt]:
    on_hub = _DATA_SET.fullmatch(name) and not _FILE.search(name) and not Path(name).exists()
    if not (on_hub or Path(name).is_dir()):
        with Source(name) as source:
            yield from Prompts(source, layout)
        return
    require_extra("train", f"The data set {name}", "datasets")
    import datasets

    try:
        rows = datasets.load_dataset(name, split="train")
    except Exception as error:  # the hub's, the file readers' and the library's own
        raise InputError(
            f"{name} is not a file, and did not load as a data set: {str(error)[:300]}"
        ) from None
    numbered = enumerate(map(dict, rows), 1)
    for prompt, _ in prompts_in(
        numbered, layout, lambda row, cause: InputError(f"{name}, row {row}: {cause}")
    ):
        yield prompt


def batch(prompts: list[Prompt], step: int, size: int, seed: int) -> list[Prompt]:
    """The prompts of `step`, counted from 1. They follow from its number alone."""
    places = (divmod(place, len(prompts)) for place in range((step - 1) * size, step * size))
    return [prompts[_order(len(prompts), seed, epoch)[index]] for epoch, index in places]


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> list[int]:
    return random.Random(f"{seed} {epoch}").sample(range(count), count)
