"""Running a judge, a model or a person, over answer files."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from dpgcli import runner
from dpgcli.cli import terminal
from dpgcli.cli.options import Calls, Output
from dpgcli.cli.running import Run, execute
from dpgcli.cli.terminal import counted
from dpgcli.errors import InputError
from dpgcli.files.answers import read_answers
from dpgcli.files.fields import Layout
from dpgcli.files.output import existing_rows, open_output
from dpgcli.files.prompts import Prompts
from dpgcli.files.source import Source
from dpgcli.judge import casting, human
from dpgcli.judge.pairing import Pairs, asked, require_question
from dpgcli.judge.rubric import RUBRICS
from dpgcli.models.base import Sampling
from dpgcli.records import Answer, Prompt


@dataclass(frozen=True)
class Files:
    a: str
    b: str | None = None
    prompts: str | None = None
    references: str | None = None
    field: str | None = None
    limit: int | None = None


class Again:
    """An iterable that starts over each time."""

    def __init__(self, start: Callable[[], Iterable[Any]]) -> None:
        self._start = start

    def __iter__(self) -> Iterator[Any]:
        return iter(self._start())


class Material:
    """What is to be judged: pairs, or with a rubric single answers. Files are checked whole at once."""

    def __init__(self, files: Files, rubric: str | None = None) -> None:
        if [files.a, files.b, files.prompts, files.references].count("-") > 1:
            raise InputError("only one of the files can be - (standard input)")
        if (files.b is None) != bool(rubric):
            raise InputError("give two answer files, or one with --rubric")
        layout, first = Layout(files.field), Source(files.a)
        questions = (
            {prompt.id: prompt for prompt in Prompts(Source(files.prompts), layout)} if files.prompts else {}
        )
        a = Again(lambda: read_answers(first, layout, required=rubric != "intent"))
        self.pairs = None
        if files.b:
            second = Source(files.b)
            references = read_answers(Source(files.references), layout) if files.references else ()
            b = list(read_answers(second, layout))
            self.pairs = Pairs(a, b, (first.name, second.name), questions.values(), references)
        items = self.pairs or Again(lambda: (_alone(answer, questions) for answer in a))
        self.items = Again(lambda: islice(items, files.limit))
        self.piped = not first.is_file
        self.ids = None if self.piped else {item.prompt.id for item in self.items}
        self._files = files

    def notices(self) -> Iterator[str]:
        if not self.pairs:
            return
        for name, ids in ((self._files.a, self.pairs.only_a), (self._files.b, self.pairs.only_b)):
            if ids:
                listed = ", ".join(ids[:10]) + (", ..." if len(ids) > 10 else "")
                yield f"Not judged: {counted(len(ids), 'id')} only in {name} ({listed})"
        if self._files.references:
            yield f"{counted(self.pairs.with_reference, 'pair')} had a reference answer."


def _alone(answer: Answer, questions: dict[str, Prompt]) -> Answer:
    answer = asked(answer, questions)
    require_question(answer.prompt)
    return answer


def run_judge(
    files: Files, given: str | None, rubric: str | None, both_orders: bool, output: Output, calls: Calls
) -> None:
    material = Material(files, rubric)
    sampling = Sampling(calls.max_tokens, calls.temperature, calls.seed if calls.temperature else None)

    async def job(run: Run) -> None:
        name = casting.judge_name(given) or casting.default_judge(run.notify)
        if casting.is_human(name):
            await by_hand(run, material, name, rubric, output)
        elif rubric:
            await judge_rows(run, casting.make_rater(run.session, name, rubric, sampling), material, output)
        else:
            judge = casting.make_judge(run.session, name, both_orders, calls.seed or 0, sampling)
            await judge_rows(run, judge, material, output)
        for notice in material.notices():
            terminal.say(notice, "yellow")

    execute(calls, job)


async def judge_rows(run: Run, judge: Any, material: Material, output: Output) -> None:
    rows = (
        None if run.calls.dry_run else open_output(output.output, judge.signature, material.ids, output.force)
    )
    items = runner.flow(material.items, may_block=material.piped)
    await run.rows(judge, items, rows, len(material.ids) if material.ids else None, "Judging")


async def by_hand(run: Run, material: Material, name: str, rubric: str | None, output: Output) -> None:
    from dpgcli.cli.human import sit

    items = list(material.items)
    if rubric:
        tasks = [human.rubric_task(answer, name, RUBRICS[rubric]) for answer in items]
    else:
        tasks = [human.pair_task(pair, name, run.calls.seed or 0) for pair in items]
    if run.calls.dry_run:
        return
    ids = [item.prompt.id for item in items]
    rows = open_output(output.output, {"judge": name, "rubric": rubric}, set(ids), output.force)
    resumed = output.output and not output.force and Path(output.output).is_file()
    earlier = {row["id"]: row for row in existing_rows(Path(str(output.output)))} if resumed else {}
    sitting = human.Sitting(name, tasks, [earlier.get(one) for one in ids], run.session.cache)
    try:
        sit(sitting)
    finally:
        for row in (marked := sitting.rows()):
            run.count(row)
        rows.write(marked)
        rows.finish()
    if sitting.left:
        run.notify(f"{counted(sitting.left, 'question')} left. Running the command again goes on from here.")
