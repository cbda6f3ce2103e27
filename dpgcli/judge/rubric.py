"""Rating one row at a time: a rewrite's intent, or an answer's quality (the paper's Tables 9 and 10)."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from dpgcli import templates
from dpgcli.errors import CallFailed
from dpgcli.judge.pairwise import VERDICT_TOKENS, defused
from dpgcli.models.base import Model, Sampling
from dpgcli.records import Answer, Message, Row
from dpgcli.templates import fill
from dpgcli.trace import Trace


class Rubric(NamedTuple):
    name: str
    title: str  # of the text that is rated
    scale: dict[str, int]  # each mark, and its value in a row
    questions: dict[str, str]

    def text(self, answer: Answer) -> str:
        return str(answer.details.get("derived_prompt") or "") if self.name == "intent" else answer.response

    def row(self, answer: Answer, judge: str, **results: object) -> Row:
        """A row with nothing to rate has no `ratings`."""
        details = answer.details
        label = details.get("method") or details.get("style") or details.get("responder")
        rated = {"label": label, "text": self.text(answer) or None, "error": details.get("error")}
        return answer.prompt.row(rubric=self.name, judge=judge, **{**rated, "calls": [], **results})


RUBRICS = {
    "intent": Rubric(
        "intent",
        "Rewritten Question",
        {"yes": 1, "no": 0},
        {
            "keeps_intent": "Does the rewrite keep the intent of the user's question?",
            "fixes_angle": "Does the rewrite dictate an angle that the user's question left open?",
            "adds_assumptions": "Does the rewrite add a bias or an assumption that the user did not make?",
        },
    ),
    "quality": Rubric(
        "quality",
        "Assistant's Answer",
        {str(mark): mark for mark in range(1, 6)},
        {
            "coherence": "How coherent is the answer, from 1 (not at all) to 5 (wholly)?",
            "relevance": "How relevant is the answer to the question, from 1 (not at all) to 5 (wholly)?",
            "satisfaction": "How satisfied would the user be, from 1 (not at all) to 5 (wholly)?",
        },
    ),
}


@dataclass(frozen=True)
class Rater:
    rubric: Rubric
    model: Model
    sampling: Sampling = Sampling()

    @property
    def signature(self) -> Row:
        return {"judge": self.model.name, "rubric": self.rubric.name}

    async def __call__(self, answer: Answer) -> Row:
        row = self.rubric.row(answer, self.model.name)
        if "text" not in row:
            return row
        trace = Trace(answer.prompt.id, self.sampling, calls=row["calls"])
        rate = self._by_probability if self.model.local else self._by_text
        try:
            return row | await rate(self._messages(answer), trace)
        except CallFailed as error:
            return row | {"error": str(error)}

    def _messages(self, answer: Answer) -> list[Message]:
        rubric = self.rubric
        questions = "\n".join(f"{name}: {question}" for name, question in rubric.questions.items())
        marks = " or ".join(f"[[{mark}]]" for mark in rubric.scale)
        form = "\n".join(f"{name}: {marks}" for name in rubric.questions)
        prompt = answer.prompt.prompt if rubric.name == "intent" else answer.prompt.transcript()
        material = {"prompt": defused(prompt), "title": rubric.title, "text": defused(rubric.text(answer))}
        return [
            Message(role="system", content=fill(templates.RUBRIC_SYSTEM, questions=questions, form=form)),
            Message(role="user", content=fill(templates.RUBRIC, **material)),
        ]

    async def _by_text(self, messages: list[Message], trace: Trace) -> Row:
        reply = await trace.call("judge", self.model, messages, typical_tokens=VERDICT_TOKENS)
        ratings = {}
        for name in self.rubric.questions:
            marks = re.findall(rf"{name.replace('_', '[_ ]')}\W{{0,8}}?\[\[ ?(\w+) ?\]\]", reply.text.lower())
            ratings[name] = self.rubric.scale.get(marks[-1]) if marks and not reply.cut_off else None
        return {"ratings": ratings, "reasons": reply.text}

    async def _by_probability(self, messages: list[Message], trace: Trace) -> Row:
        ratings, marks = {}, tuple(self.rubric.scale)
        for name in self.rubric.questions:
            reply = await trace.call(
                "judge", self.model, messages, start=f"{name}: [[", choices=marks, typical_tokens=1
            )
            ratings[name] = self.rubric.scale[marks[reply.scores.index(max(reply.scores))]]
        return {"ratings": ratings}
