"""Judging by the user's criteria, function, gold column or spreadsheet, among any contestants."""

import csv

import openpyxl
import pytest

from tests.judge.test_judge import files, prefers_good

FUNCTIONS = """
def shorter(prompts, responses):
    return [-len(response) for response in responses]

def by_team(prompts, responses, rows):
    return [float(row["team"] in response) for row, response in zip(rows, responses)]

def raises(prompts, responses):
    raise KeyError("oops")

def nonsense(prompts, responses):
    return "good"
"""
GOLD = "Question,Gold\nWhat is 2 + 2?,4\nWhere is Oslo?,Norway\nWhat is 9 - 1?,8\n"


def kind_wins(seen):
    if not seen.text.startswith("[User Question]"):
        return f"{seen.body['model']} says: {seen.body['messages'][0]['content']}"
    first, _, second = seen.text.partition("[The End of Assistant A")
    merit = [text.count("kind") * 2 + text.count("big") for text in (first, second)]
    return "[[A]]" if merit[0] > merit[1] else "[[B]]"


def test_models_and_system_messages_are_compared_by_the_users_criteria(dpg, server):
    server.script = kind_wins
    setups = ["-s", f"@{dpg.write('old.txt', 'Be curt.')}", "-s", f"@{dpg.write('new.txt', 'Be kind.')}"]
    setups += ["-m", f"small@{server.url}", "-m", f"big@{server.url}"]
    args = (
        "compare",
        "-i",
        dpg.prompts(12),
        *setups,
        "--judge",
        server.model,
        "--criteria",
        "Warmth {x}",
        "--json",
    )
    assert dpg(*args, "--dry-run").row["calls"] == 12 * (4 + 4)
    labels = [entry["label"] for entry in dpg(*args).row["ranking"]]
    assert labels == ["big, new", "small, new", "big, old", "small, old"] and len(server.seen) == 96
    judged = [seen for seen in server.seen if seen.text.startswith("[User Question]")]
    system = judged[0].body["messages"][0]["content"]
    assert "Warmth {x}" in system and "creativity" not in system and "[[C]]" in system
    differing = [seen for seen in judged if "curt" in seen.text and "kind" in seen.text]
    assert differing and not any("System:" in seen.text for seen in differing)


def test_judge_takes_more_than_two_files(dpg, server):
    server.script = prefers_good
    third = dpg.write("z.jsonl", [{"id": 0, "prompt": "Question 0", "response": "fair"}])
    rows = dpg("judge", *files(dpg), third).rows
    assert [(row["a"]["label"], row["b"]["label"]) for row in rows] == [("x", "z"), ("y", "z")]


def test_a_function_is_the_judge(dpg, server):
    dpg.write("mine.py", FUNCTIONS)
    row = dpg("judge", *files(dpg), "--judge", "mine.py:shorter").row
    assert (row["winner"], row["rewards"]) == ("b", {"a": -4, "b": -3})
    name = dpg.write("q.jsonl", [{"prompt": "Describe tea", "team": "Final"}])
    report = dpg("compare", "-i", name, "--methods", "dpg", "--judge", "mine.py:by_team", "--json").row
    assert report["comparisons"][0]["a_wins"] == 1


@pytest.mark.parametrize("judge", ["match", "model"])
def test_answers_are_graded_against_a_gold_column(dpg, server, judge):
    def script(seen):
        if "[The Start of Reference Answer]" in seen.text:
            return "correct: [[no]]" if "9 - 1" in seen.text else "correct: [[yes]]"
        return "It is in Norway." if "Oslo" in seen.text else "2 and 2 make 4."

    server.script = script
    args = (
        "--rubric",
        "correct",
        "--reference-field",
        "gold",
        "--judge",
        server.model if judge == "model" else judge,
    )
    rows = dpg(
        "judge", "-", *args, stdin=dpg("ask", "-i", dpg.write("q.csv", GOLD), "--method", "original").out
    ).rows
    assert [(row["reference"], row["ratings"]["correct"]) for row in rows] == [
        ("4", 1),
        ("Norway", 1),
        ("8", 0),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--criteria", "@missing.txt"], "cannot read missing.txt"),
        (["--judge", "mine.py:raises"], "raised KeyError('oops')"),
        (["--judge", "mine.py:nonsense"], "not a list with a number"),
        (["--judge", "mine.py:shorter", "--criteria", "Kind"], "cannot read --criteria"),
        (["--rubric", "correct", "--reference-field", "gold"], "'gold' is empty"),
        (["--rubric", "correct", "--reference-field", "truth"], "no field 'truth'"),
    ],
)
def test_a_bad_standard_is_refused_before_any_call(dpg, server, options, message):
    dpg.write("mine.py", FUNCTIONS)
    name = dpg.write("q.csv", "prompt,gold\nDescribe tea,\n")
    assert message in dpg("compare", "-i", name, *options, code=2).err and not server.seen


def test_the_control_is_a_second_plain_answer(dpg, server):
    server.script = lambda seen: (
        "[[C]]" if seen.text.startswith("[User") else f"At {seen.body['temperature']}"
    )
    dpg("compare", "-i", dpg.prompts(1), "--methods", "control", "-o", "out")
    assert [dpg.read(f"out/{name}.jsonl")[0]["response"] for name in ("original", "control")] == [
        "At 0.0",
        "At 0.6",
    ]


def test_a_sheet_is_blind_takes_marks_as_typed_and_never_loses_one(dpg):
    def judge(count):
        return dpg("judge", *files(dpg, count), "--judge", "sheet:pairs.xlsx", "--both-orders")

    assert "6 rows to mark" in judge(3).err
    book = openpyxl.load_workbook(dpg.folder / "pairs.xlsx")
    header, *rows = book.active.iter_rows()
    assert [cell.value for cell in header] == [
        "pair",
        "prompt",
        "answer 1",
        "answer 2",
        "question",
        "verdict",
    ]
    typed = {
        "Question 0": (1, " B "),
        "Question 1": ("Left", "answer 2 - it is clearer"),
        "Question 2": ("Tie", None),
    }
    for row in rows:
        row[5].value = typed[row[1].value][row[2].value != "good"]
    book.active["G1"], book.active["G2"] = "Notes", "Mine"
    book.save(dpg.folder / "pairs.xlsx")
    assert [(row["winner"], row["unjudged"]) for row in judge(4).rows] == [("a", 2), ("a", 2)]
    sheet = openpyxl.load_workbook(dpg.folder / "pairs.xlsx").active
    assert sheet.max_row == 9 and sheet["G2"].value == "Mine" and len(judge(4).rows) == 2


def test_a_mark_that_cannot_be_read_is_named(dpg):
    args = ("judge", *files(dpg), "--judge", "sheet:pairs.csv")
    dpg(*args)
    with (dpg.folder / "pairs.csv").open(encoding="utf-8-sig", newline="") as file:
        header, row = csv.reader(file)
    dpg.write("pairs.csv", f"{';'.join(header)}\r\n{';'.join(row)}1 or 2\r\n")
    assert "line 2: the verdict '1 or 2' is not one of 1, 2 or tie" in dpg(*args, code=2).err
