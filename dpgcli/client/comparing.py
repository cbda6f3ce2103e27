"""The batch of `compare`: for each prompt, every contestant's answer and then the verdicts on them."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from dpgcli.client.answering import PromptSet, answer_signature, answer_turns, most_calls, system_setter
from dpgcli.client.batch import Batch
from dpgcli.client.judging import Judging, read_references
from dpgcli.client.roles import Roles
from dpgcli.concurrency import gather
from dpgcli.errors import InputError, RunStopped
from dpgcli.files.reader import Given
from dpgcli.files.spreadsheets import TABLE_SUFFIXES
from dpgcli.judge.base import is_valid, was_judged
from dpgcli.judge.pairing import FEWEST_FOR_EXTRA_PAIRS, with_references
from dpgcli.methods.registry import split_names
from dpgcli.methods.run import Answerer
from dpgcli.models.cached_model import replay_only
from dpgcli.models.names import without_address
from dpgcli.records import Answer, Json, Prompt, Rating, Record, Verdict
from dpgcli.settings import Settings

T = TypeVar("T")

TRIAL_PROMPTS = 3  # at most this many go one at a time, until the judge has given a verdict


@dataclass(frozen=True)
class Contestant:
    label: str
    answerer: Answerer
    with_system: Callable[[Prompt], Prompt]

    async def answer(self, prompt: Prompt) -> list[Answer]:
        answers = await answer_turns(self.answerer, self.with_system(prompt))
        for answer in answers:
            answer.label = None if self.label == answer.method else self.label
        return answers


def output_folder(settings: Settings) -> Path | None:
    """The folder that `compare` writes, unless it is to write one table or nothing."""
    return (
        Path(settings.output)
        if settings.output and Path(settings.output).suffix.lower() not in TABLE_SUFFIXES
        else None
    )


def method_names(roles: Roles, several_setups: bool) -> list[str]:
    """The baseline, and then the methods that are compared with it."""
    settings = roles.settings
    names = split_names(settings.methods)
    if not (names or several_setups or settings.answer_field):
        names = ["dpg", "detailed"]
    return list(dict.fromkeys([settings.baseline, *names, *(["logged"] if settings.answer_field else [])]))


def contestants(roles: Roles, responders: list[str | None], systems: list[str | None]) -> list[Contestant]:
    """Every combination of responder, system message and method. The first is the baseline."""
    methods = method_names(roles, len(responders) * len(systems) > 1)
    short = [without_address(name or "") for name in responders]
    models = short if len(set(short)) == len(short) else [str(name) for name in responders]
    stems = [Path(text[1:]).stem if text and text.startswith("@") else "" for text in systems]
    prompts = (
        stems
        if all(stems) and len(set(stems)) == len(stems)
        else [f"system {n + 1}" for n in range(len(stems))]
    )
    found: dict[str, Contestant] = {}
    for responder, model in zip(responders, models, strict=True):
        answerers = replace(roles, settings=replace(roles.settings, responder=responder)).answerers(methods)
        for system, prompt in zip(systems, prompts, strict=True):
            setup = [part for part, all_ in ((model, responders), (prompt, systems)) if len(all_) > 1]
            for method, answerer in zip(methods, answerers, strict=True):
                if method == "logged":  # the file's answers are the same under every setup
                    found.setdefault(method, Contestant(method, answerer, lambda prompt: prompt))
                    continue
                label = ", ".join(
                    setup if setup and len(set(methods) - {"logged"}) == 1 else [*setup, method]
                )
                found[label] = Contestant(label, answerer, system_setter(system, roles.settings))
    if len(found) < 2 and not roles.settings.rubric:
        raise InputError(
            "there is nothing to compare with the baseline. Name more methods, responders or system messages"
        )
    return list(found.values())


class Comparison:
    def __init__(
        self, roles: Roles, given: Given, responders: list[str | None], systems: list[str | None]
    ) -> None:
        self._roles, settings = roles, roles.settings
        if settings.fail_below is not None and settings.rubric not in (None, "correct"):
            raise InputError(
                f"--fail-below checks a win rate or an accuracy, and --rubric {settings.rubric} gives neither"
            )
        self._prompts, self._references = PromptSet(given, settings), read_references(settings)
        if self._prompts.ids is None:
            self._prompts.check()
        self._replaces_system = systems != [None]
        self.contestants = contestants(roles, responders, systems)
        judge = settings.judge or os.environ.get("DPG_JUDGE")
        if not judge:
            roles.observer.notify(
                "The responder is also the judge. A stronger model in --judge is a better one."
            )
        self._judging = Judging(
            roles, roles.judge(judge or self.contestants[0].answerer.responder.name, stands_in=not judge), 0
        )
        self._slots = asyncio.Semaphore(settings.concurrency or roles.session.default_concurrency)
        self._trial = asyncio.Lock()
        # Where no answer costs money, there is nothing to save by trying the judge first.
        is_free = all(one.answerer.responder.shares_device for one in self.contestants)
        self._trials_left = (
            0 if is_free or settings.dry_run or self._judging.judge.marks_later else TRIAL_PROMPTS
        )
        self._trial_failures = 0
        self._paths = self._name_files()

    def __iter__(self) -> Iterator[Prompt]:
        return with_references(self._prompts, self._references)

    def batch(self) -> Batch:
        judging, signatures = (
            self._judging,
            {one.label: answer_signature(one.answerer) for one in self.contestants},
        )
        outputs: dict[str, Json] = {
            path: signatures[key] if isinstance(key, str) else judging.signature
            for key, path in self._paths.items()
        }
        calls = sum(most_calls(one.answerer) + 2 * judging.judge.calls_per_pair for one in self.contestants)
        return Batch(
            "Comparing",
            self,
            self._prompts.ids,
            self._work,
            calls,
            outputs,
            self._path_of,
            partial(judging.check, self, [path for path, fields in outputs.items() if "judge" in fields]),
            judging.complete if judging.judge.marks_later else None,
            self._notices,
            self._prompts.total,
            output_folder(self._roles.settings),
        )

    async def _work(self, prompt: Prompt) -> list[Record]:
        if self._trials_left and not replay_only.get():
            async with self._trial:
                if self._trials_left:
                    return self._stop_if_judge_fails(await self._answer_and_judge(prompt))
        return await self._answer_and_judge(prompt)

    async def _answer_and_judge(self, prompt: Prompt) -> list[Record]:
        answers = await gather(self._in_turn(partial(one.answer, prompt)) for one in self.contestants)
        tasks = []
        for turn in zip(*answers, strict=True):
            tasks += self._judging.tasks(
                [replace(answer, label=answer.label or answer.method) for answer in turn]
            )
        return [*(answer for turns in answers for answer in turns), *await gather(map(self._in_turn, tasks))]

    async def _in_turn(self, task: Callable[[], Awaitable[T]]) -> T:
        """`--concurrency` limits the answers and verdicts under way, however many contestants there are."""
        async with self._slots:
            return await task()

    def _stop_if_judge_fails(self, records: list[Record]) -> list[Record]:
        """Stop if the judge does not work, before the other prompts' answers are paid for."""
        asked = [record for record in records if isinstance(record, Verdict | Rating) and was_judged(record)]
        self._trials_left -= 1
        if any(map(is_valid, asked)):
            self._trials_left = 0
        elif asked:
            self._trial_failures += 1
        if self._trial_failures == TRIAL_PROMPTS:
            cause = asked[0].error or "its replies hold no verdict"
            raise RunStopped(f"the judge failed on each of the first {TRIAL_PROMPTS} prompts: {cause}")
        return records

    def _name_files(self) -> dict[str | tuple[str, ...], str]:
        """The path for each contestant's answers, and for the verdicts or ratings on it."""
        output, labels = self._roles.settings.output, [one.label for one in self.contestants]
        if not output:
            return {}
        if not output_folder(self._roles.settings):
            return {(): output}
        stems = [re.sub(r"[^\w+.-]+", "_", label).strip("._")[-100:] for label in labels]
        if len({stem.lower() for stem in stems}) < len(stems):
            stems = [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]
        names: dict[str | tuple[str, ...], str] = dict(zip(labels, stems, strict=True))
        if rubric := self._roles.settings.rubric:
            names[()] = f"{rubric}-ratings"
        else:
            names |= {
                (label, labels[0]): f"{stem}-vs-{stems[0]}"
                for label, stem in zip(labels[1:], stems[1:], strict=True)
            }
            if len(labels) >= FEWEST_FOR_EXTRA_PAIRS:
                names[()] = "other-pairs"
        return {key: str(Path(output, f"{name}.jsonl")) for key, name in names.items()}

    def _path_of(self, record: Record) -> str | None:
        if isinstance(record, Answer):
            return self._paths.get(record.label or record.method or "")
        sides = (str(record.a.label), str(record.b.label)) if isinstance(record, Verdict) else ()
        return self._paths.get(sides) or self._paths.get(())

    def _notices(self) -> Iterator[str]:
        yield from self._prompts.notices(self._replaces_system)
        rewriting = [one.answerer for one in self.contestants if one.answerer.rewriter]
        served = dict.fromkeys(
            one.method.name for one in rewriting if one.rewriter and None in one.rewriter.reuses
        )
        if (
            self._prompts.has_own_rewrite
            and served
            and len(served) < len({one.method.name for one in rewriting})
        ):
            yield (
                f"The rewrites in the file serve {' and '.join(served)}. The policy rewrites for the "
                "other methods."
            )
