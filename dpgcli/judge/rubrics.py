"""The questions by which one text is rated alone. `intent` and `quality` are the paper's Tables 9 and 10."""

from typing import NamedTuple

from dpgcli.records import Answer, Prompt

_YES_OR_NO = {"yes": 1, "no": 0}


class Rubric(NamedTuple):
    name: str
    title: str  # of the text that is rated
    scale: dict[str, int]  # each mark, and its value in a row
    questions: dict[str, str]
    needs_reference: bool = False

    def text(self, answer: Answer) -> str:
        return (answer.derived_prompt or "") if self.name == "intent" else answer.text

    def question(self, prompt: Prompt) -> str:
        return prompt.prompt if self.name == "intent" else prompt.transcript()


RUBRICS = {
    "correct": Rubric(
        "correct",
        "Assistant's Answer",
        _YES_OR_NO,
        {"correct": "Does the assistant's answer agree with the reference answer, whatever its wording?"},
        needs_reference=True,
    ),
    "intent": Rubric(
        "intent",
        "Rewritten Question",
        _YES_OR_NO,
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
