"""A spreadsheet as the judge: the pairs are written out blind, and the marks are read back in a later run."""

import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dpgcli.errors import InputError
from dpgcli.files.fields import has_field, plain_name
from dpgcli.files.output import replacing
from dpgcli.files.rows import read_rows
from dpgcli.files.source import Source
from dpgcli.files.spreadsheets import TABLE_SUFFIXES, split_long, write_table
from dpgcli.judge.questions import MarkedJudge, Question
from dpgcli.text import counted

# What people type for each of a question's keys.
_TYPED = {
    "1": r"(?:answer |response |option |#)?(?:1|a)|1\.0|left|first|l",
    "2": r"(?:answer |response |option |#)?(?:2|b)|2\.0|right|second|r",
    "t": r"t|tie|tied|=|==|0|c|equal|same|both|neither|draw|even",
    "y": r"y|yes|true|1|correct",
    "n": r"n|no|false|0|wrong",
}
_COMMENT = re.compile(
    r"\s+(?:is better|better|wins)\b.*|\s*[(:;].*|,\s+(?=[^\W\d]{2}).*|\s+[-\u2013\u2014]\s+(?=[^\W\d]{2}).*",
    re.S,
)


class SheetJudge(MarkedJudge):
    def __init__(
        self,
        name: str,
        notify: Callable[[str], None],
        criteria: str | None,
        both_orders: bool,
        seed: int,
        encoding: str | None,
    ) -> None:
        self.name, self.criteria, self.both_orders, self.seed = name, criteria, both_orders, seed
        self._path, self._notify = Path(name.removeprefix("sheet:")), notify
        if self._path.suffix.lower() not in TABLE_SUFFIXES or not self._path.parent.is_dir():
            raise InputError(f"{name}: name a .csv, .tsv or .xlsx file in a folder that exists")
        self._rows = self._read(encoding) if self._path.exists() else []

    def collect(self, questions: list[Question]) -> list[Any]:
        by_code = {_code(question): question for question in questions}
        marks: dict[str, Any] = {}
        for number, row in self._rows:
            code, typed = (_cell(row, name) for name in ("pair", "verdict"))
            if typed and code in by_code:
                mark = self._mark(by_code[code], typed, number)
                if marks.setdefault(code, mark) != mark:
                    raise InputError(
                        f"{self._path}, line {number}: the pair {code} has two different verdicts"
                    )
        # The codes are hashes, so their order is a shuffle.
        if new := sorted(by_code.keys() - {_cell(row, "pair") for _, row in self._rows}):
            self._add([_row(code, by_code[code]) for code in new])
        if left := len(by_code) - len(marks):
            self._notify(
                f"{self._path} has {counted(left, 'row')} to mark. Fill in its verdict column, and "
                "run this again."
            )
        return [marks.get(_code(question)) for question in questions]

    def _read(self, encoding: str | None) -> list[tuple[int, dict[str, str]]]:
        rows = []
        with Source(str(self._path), encoding) as source:
            for number, row in read_rows(source, lambda names: has_field(names, ["pair"])):
                if isinstance(row, str):
                    raise source.error(number, row)
                if not (has_field(row, ["pair"]) and has_field(row, ["verdict"])):
                    raise InputError(f"{self._path} has no columns `pair` and `verdict`. Name a new file")
                rows.append((number, row))
        return rows

    def _add(self, new: list[dict[str, str]]) -> None:
        """Write the sheet with more rows. Every cell that is in it stays, in columns of people's own too."""
        rows = [*(row for _, row in self._rows), *new]
        spelling = {plain_name(name): name for row in reversed(rows) for name in row}
        rows = [{spelling[plain_name(name)]: cell for name, cell in row.items()} for row in rows]
        with replacing(self._path) as draft:
            write_table(
                draft,
                self._path.suffix.lower(),
                list(dict.fromkeys(name for row in rows for name in row)),
                rows,
            )

    def _mark(self, question: Question, typed: str, line: int) -> Any:
        text = _COMMENT.sub("", typed.lower()).strip(" .!'\"[]*")
        for key, (_, mark) in question.options.items():
            spellings = _TYPED[key] if key.isalpha() or "t" in question.options else rf"{key}(?:\.0|/5)?"
            if re.fullmatch(spellings, text):
                return mark
        raise InputError(
            f"{self._path}, line {line}: the verdict {typed!r} is not one of {_accepted(question)}"
        )


def _code(question: Question) -> str:
    """What identifies a row. It starts with a letter, so that no spreadsheet takes it for a number."""
    return "p" + hashlib.sha256(json.dumps([question.about, question.panels]).encode()).hexdigest()[:11]


def _row(code: str, question: Question) -> dict[str, str]:
    texts = {"prompt": question.prompt, **{title.lower(): text for title, text in question.panels.items()}}
    cells = {name: piece for title, text in texts.items() for name, piece in split_long(title, text).items()}
    return {"pair": code, **cells, "question": f"{question.asks} Type {_accepted(question)}.", "verdict": ""}


def _accepted(question: Question) -> str:
    *others, last = (key if key.isdigit() else caption for key, (caption, _) in question.options.items())
    return f"{', '.join(others)} or {last}"


def _cell(row: dict[str, str], name: str) -> str:
    return next((cell for column, cell in row.items() if plain_name(column) == name), "")
