"""Files of answers: ours, FastChat's, AlpacaEval's and Arena-Hard's."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from dpgcli.errors import InputError
from dpgcli.files import formats
from dpgcli.files.conversations import text_of
from dpgcli.files.fields import Fields, Layout
from dpgcli.files.prompts import Blame, Ids, content_id
from dpgcli.files.source import Source
from dpgcli.files.tables import Rows
from dpgcli.records import Answer, Row, is_ours

ANSWER = ("response", "output", "answer", "choices")
MODEL = ("model_id", "model", "generator")
_DETAILS = (
    *("method", "responder", "policy", "style", "derived_prompt", "derived_response"),
    *("more_examples", "fallback", "cut_off", "error", "calls"),
)


def read_answers(source: Source, layout: Layout, required: bool = True) -> Iterator[Answer]:
    """The rows of `source`. Without `required`, rows that hold no answer are read too."""

    def wanted(names: Iterable[str]) -> bool:
        row = dict.fromkeys(names, "")
        return layout.has_prompt(row) or Fields(row).find(*ANSWER) is not None

    rows, answer = formats.read_rows(source, source.lines(), wanted), None
    for answer in answers_in(rows, layout, source.error, required, source.name):
        yield answer
    if not answer:
        raise InputError(f"{source.name} holds no answers")


def answers_in(
    rows: Rows, layout: Layout, error: Blame, required: bool = True, file_name: str = ""
) -> Iterator[Answer]:
    ids = Ids()
    for number, row in rows:
        try:
            answer = answer_in(row, layout, required, file_name)
            yield replace(answer, prompt=ids.assign(answer.prompt, number))
        except InputError as cause:
            raise error(number, str(cause)) from None


def answer_in(row: Row, layout: Layout, required: bool, file_name: str) -> Answer:
    if is_ours(row):
        if required and "method" not in row:
            raise InputError("this row is not an answer. Answers come from `dpg ask`")
        prompt, _ = layout.prompt(
            {name: row[name] for name in row if name not in ("response", *_DETAILS)} | {"calls": []}
        )
        details = {name: row[name] for name in _DETAILS if name in row}
        response = Fields(row).text("response")
    else:
        fields = Fields(row)
        key, model = fields.find(*ANSWER), fields.find(*MODEL)
        details = {"responder": fields.text(model) if model else Path(file_name).stem}
        value = fields.left.pop(key) if key else None
        prompt, talk = layout.prompt(fields.left, required=False)
        if required and value is None and talk.answer is None and not any(name in row for name in ANSWER):
            found = ", ".join(map(repr, list(row)[:30]))
            raise InputError(
                f"no answer found under {', '.join(ANSWER)} or messages. The fields are: {found}"
            )
        response = (talk.answer or "") if value is None else _response(value)
        if prompt.derivation:
            details["derived_prompt"] = prompt.derivation.derived_prompt
    if not (prompt.id or prompt.prompt):
        raise InputError("the row has neither an id nor a prompt to be matched by")
    named = bool(prompt.id) and not prompt.id.startswith(content_id(prompt))
    return Answer(replace(prompt, derivation=None), response, named, details)


def _response(value: object) -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict):  # choices
        choice = value[0]
        turns = choice.get("turns")
        return text_of(turns[0] if isinstance(turns, list) and turns else choice.get("message", choice))
    return str(value) if isinstance(value, int | float) else text_of(value)
