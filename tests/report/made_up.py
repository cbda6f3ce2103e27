"""Verdicts and ratings with known outcomes."""

from dpgcli.records import Answer, Call, Prompt, Rating, Verdict

WINNERS = {"a": "a", "b": "b", "t": "tie", "=": "tie", "?": "invalid", "!": None}


def answer(prompt, label, text, responder="model", cost=0.001, seconds=1.0, **fields):
    calls = [Call("answer", responder, 10, 20, cost, seconds)]
    return Answer(
        prompt=prompt, label=label, method=label, responder=responder, response=text, calls=calls, **fields
    )


def verdicts(outcomes, a="new", b="old", judge="referee", repeats=1, texts=None, first_id=0, **side):
    """A verdict for each character: a or b won, t is a tie, = identical answers, ? invalid and ! failed."""
    rows = []
    for number, outcome in enumerate(outcomes, first_id):
        prompt = Prompt(str(number), f"Question {number // repeats}")
        text_a, text_b = texts(number) if texts else (f"{a:20}.", f"{b:20}.")
        rows.append(
            Verdict(
                prompt=prompt,
                a=answer(prompt, a, text_b if outcome == "=" else text_a, **side),
                b=answer(prompt, b, text_b, side.get("responder", "model")),
                judge=judge,
                winner=WINNERS[outcome],
                error="no answer" if outcome == "!" else None,
            )
        )
    return rows


def grades(marks, label, **side):
    """A rating for each character: 1 is right, 0 wrong, ? invalid, and - has no right answer."""
    rows = []
    for number, mark in enumerate(marks):
        prompt = Prompt(str(number), f"Question {number}")
        ratings = None if mark == "-" else {"correct": None if mark == "?" else int(mark)}
        given = answer(prompt, label, "text", **side)
        rows.append(
            Rating(prompt=prompt, rubric="correct", judge="match", label=label, answer=given, ratings=ratings)
        )
    return rows
