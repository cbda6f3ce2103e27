"""`compare`'s steps: those of `ask`, `judge` and `report`, under one cache and one cost cap."""

import contextlib
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from dpgcli import runner
from dpgcli.cli.judging import Files, Material, by_hand, judge_rows
from dpgcli.cli.options import Calls, InputFile, Output, Policy, Responder
from dpgcli.cli.prompting import cast_of, prompts_of
from dpgcli.cli.reporting import check_page, show_report
from dpgcli.cli.running import Run, execute
from dpgcli.errors import InputError
from dpgcli.files.answers import read_answers
from dpgcli.files.fields import Layout
from dpgcli.files.output import open_output
from dpgcli.files.source import Source
from dpgcli.judge import casting
from dpgcli.records import Prompt


@dataclass(frozen=True)
class Comparison:
    file: InputFile
    methods: list[str]
    baseline: str
    responder: Responder
    policy: Policy
    judge: str | None
    both_orders: bool
    references: str | None
    force: bool

    def run(self, output: str, calls: Calls, json: bool) -> None:
        if not self.methods:
            raise InputError("--methods names nothing to compare with the baseline")
        if not self.file.input and sys.stdin.isatty():
            raise InputError("give a file of prompts with -i")
        prompts = prompts_of(self.file)
        given = prompts if prompts.source.is_file else list(prompts)
        ids = {prompt.id for prompt in given}
        if self.references:
            list(read_answers(Source(self.references), Layout()))
        # A dry run's filler answers are needed for the judge's estimate, and nowhere else.
        with tempfile.TemporaryDirectory() if calls.dry_run else contextlib.nullcontext(output) as folder:
            execute(calls, lambda run: self._steps(run, given, ids, Path(folder), json), plan_as_json=json)

    async def _steps(
        self, run: Run, prompts: Iterable[Prompt], ids: set[str], folder: Path, json: bool
    ) -> None:
        cast = cast_of(run, self.policy, self.responder)
        askers = cast.askers([self.baseline, *self.methods])
        name, judge = casting.judge_name(self.judge), None
        if not name:
            run.notify("The responder is also the judge. A stronger model in --judge is a better one.")
        if not casting.is_human(name):
            chosen = name or askers[self.baseline].responder
            judge = casting.make_judge(run.session, chosen, self.both_orders, run.calls.seed or 0)
        answers = {method: str(folder / f"{method}.jsonl") for method in askers}
        verdicts = {method: str(folder / f"{method}-vs-{self.baseline}.jsonl") for method in self.methods}
        page = str(folder / "report.html")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
        # Whatever would be refused later is refused now, before any call is paid for.
        check_page(page, self.force)
        planned = {answers[method]: asker.signature for method, asker in askers.items()}
        planned |= {path: {"judge": judge.name if judge else name} for path in verdicts.values()}
        for path, signature in planned.items():
            open_output(path, signature, ids, self.force).abandon()

        for method, asker in askers.items():
            rows = open_output(answers[method], asker.signature, ids, self.force)
            await run.rows(asker, runner.flow(prompts), rows, len(ids), f"Answering: {method}")
        for method, path in verdicts.items():
            material = Material(Files(answers[method], answers[self.baseline], references=self.references))
            if judge:
                await judge_rows(run, judge, material, Output(path, self.force))
            else:
                await by_hand(run, material, str(name), None, Output(path, self.force))
        if not run.calls.dry_run:
            show_report(
                [path for path in verdicts.values() if Path(path).stat().st_size],
                json,
                False,
                page,
                self.force,
            )
            run.notify(f"\nThe answers, the verdicts and report.html are in {folder}")
