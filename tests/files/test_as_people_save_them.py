"""Nothing that the user gave is left out or changed without a word."""

import gzip
import json

import openpyxl
import pytest

from tests.cli.test_files import plain

TWO = ["Describe rice", "What’s a crêpe?"]
TABLE = "id,prompt\r\n1,Describe rice\r\n2,What’s a crêpe?\r\n"
ROWS = [{"id": n, "prompt": prompt} for n, prompt in enumerate(TWO)]
JSONL = "".join(f"{json.dumps(row, ensure_ascii=False)}\r\n" for row in ROWS)


def prompts(dpg, name, *args):
    return [row["prompt"] for row in plain(dpg, name, *args).rows]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", "Case no,Kind,Prompt\n7,Question,Describe rice\n8,Question,What’s a crêpe?"),
        ("q.csv", "Made by,Sales\n\nid,prompt\n1,Describe rice\n2,What’s a crêpe?"),
        ("q.csv", "\ufeffid,prompt\n1,Describe rice\n\ufeffprompt,id\nWhat’s a crêpe?,2\n"),
        ("q.txt", TABLE.replace(",", "\t").encode("utf-16")),
        ("q.jsonl", JSONL.encode("utf-16")),
        ("q.jsonl.gz", gzip.compress(JSONL.encode())),
        ("q.csv.gz", gzip.compress(TABLE.encode())),
        ("q.json", json.dumps({"prompt": TWO})),
        ("q.json", json.dumps({"prompt": dict(enumerate(TWO))})),
        ("q.json", json.dumps({"version": 3, "items": ROWS}, indent=1)),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("q.") else "",
)
def test_files_that_hold_the_same_two_prompts(dpg, name, content):
    assert prompts(dpg, dpg.write(name, content)) == TWO


@pytest.mark.parametrize(
    "lines",
    [
        ["Question, answer or both: what should a flashcard show?", "Describe rice, and how it grows"],
        ["Explain these words: input, prompt, output", "Rice, wheat, or maize?", "Prompt, please"],
    ],
)
def test_a_text_file_is_not_taken_for_a_table(dpg, lines):
    assert prompts(dpg, dpg.write("q.txt", "\n".join(lines))) == lines


def test_quotation_marks_in_a_tsv(dpg):
    opening = dpg.write("a.tsv", 'id\tprompt\n1\t"Carpe diem" means what?\n2\tDescribe rice')
    assert prompts(dpg, opening) == ['"Carpe diem" means what?', "Describe rice"]
    stray = dpg.write("b.tsv", 'id\tprompt\n1\t"Say it\n2\tDescribe rice\n3\tHow long is 5"')
    assert "line 2: a quotation mark joins" in plain(dpg, stray, code=2).err


def test_a_workbook(dpg):
    book = openpyxl.Workbook()
    for row in [["March"], [], ["Case", "Question"], [1, TWO[0]], [], [2, TWO[1]]]:
        book.active.append(row)
    book.create_sheet("Notes").append(["Ask Sam"])
    book.save(dpg.folder / "q.xlsx")
    assert prompts(dpg, "q.xlsx") == TWO
    book.copy_worksheet(book.active).title = "April"
    book.save(dpg.folder / "q.xlsx")
    assert "Choose one with --sheet" in plain(dpg, "q.xlsx", code=2).err
    assert prompts(dpg, "q.xlsx", "--sheet", "April") == TWO


def test_other_formats_and_encodings_are_named(dpg):
    assert "Parquet" in plain(dpg, dpg.write("q.parquet", b"PAR1\0"), code=2).err
    assert "--encoding cp1252" in plain(dpg, dpg.write("q.csv", TABLE.encode("cp1252")), code=2).err
    assert prompts(dpg, "q.csv", "--encoding", "cp1252") == TWO


@pytest.mark.parametrize(
    ("row", "sent"),
    [
        (
            {"question": "Which swims?", "choices": ["Cod", "Oak"], "answer": 0},
            ["Which swims?\n\nA. Cod\nB. Oak"],
        ),
        ({"text": "It is 8 m.", "question": "How tall?"}, ["How tall?\n\nIt is 8 m."]),
        (
            {"prompt": "Why?", "Passage": "It rained.", "System prompt": "Be brief."},
            ["Be brief.", "Why?\n\nIt rained."],
        ),
        (
            {
                "custom_id": "a",
                "params": {"system": "Be brief.", "messages": [{"role": "user", "content": "Why?"}]},
            },
            ["Be brief.", "Why?"],
        ),
    ],
)
def test_the_usual_names_are_sent(dpg, server, row, sent):
    plain(dpg, dpg.write("q.jsonl", [row]))
    assert [message["content"] for message in server.seen[0].body["messages"]] == sent


def test_a_notice_says_what_was_taken_and_what_is_not_sent(dpg):
    name = dpg.write("q.csv", "uid,Question,Notes,Article\n1,Why?,x,It rained.\n2,How?,y,It froze.")
    error = plain(dpg, name).err
    assert (
        error.count(
            "the id from 'uid', the prompt from 'Question'. Not sent to the model: 'Notes', 'Article'"
        )
        == 1
    )
    assert plain(dpg, name, "--context-field", "article").rows[0]["context"] == "It rained."


def test_there_is_a_way_round_a_bad_row(dpg):
    name = dpg.write("q.csv", "id,prompt\n1,Tea\n2,\n3,Rice, please\n4,Cocoa")
    assert "--skip-bad-rows" in plain(dpg, name, code=2).err
    result = plain(dpg, name, "--skip-bad-rows")
    assert [row["id"] for row in result.rows] == ["1", "4"] and "Skipped 2 bad rows (3, 4)" in result.err
    name = dpg.write("k.csv", "key,no,prompt\nfood,1,Tea\nfood,2,Rice")
    assert "--id-field" in plain(dpg, name, code=2).err
    assert [row["id"] for row in plain(dpg, name, "--id-field", "no").rows] == ["1", "2"]
    assert prompts(dpg, name, "--id-field", "none") == ["Tea", "Rice"]
    assert prompts(dpg, dpg.write("n.jsonl", [{"a": {"b": [{"c": "Tea"}]}}]), "--field", "a.b.0.c") == ["Tea"]


def test_batch_results_are_answers(dpg):
    body = {"choices": [{"message": {"content": "Yes."}, "finish_reason": "stop"}]}
    results = [
        {"id": "r1", "custom_id": "a", "response": {"status_code": 200, "body": body}, "error": None},
        {"id": "r2", "custom_id": "b", "response": None, "error": {"code": "batch_expired"}},
    ]
    ours = dpg.write("ours.jsonl", [{"id": name, "prompt": "Is it?", "response": "Yes."} for name in "ab"])
    first, second = dpg("judge", ours, dpg.write("results.jsonl", results), code=1).rows
    assert first["winner"] == "tie" and "batch_expired" in second["error"]


def test_piped_text_is_the_passage_and_options_read_files(dpg, server):
    dpg.write("system.txt", "Be brief.\n")
    dpg.write("notes.txt", "It was Monday.")
    args = ("ask", "What went wrong?", "--method", "original", "-s", "@system.txt", "--context", "@notes.txt")
    assert "as the prompt's passage" in dpg(*args, stdin="Disk full\n").err
    texts = [message["content"] for message in server.seen[0].body["messages"]]
    assert texts == ["Be brief.", "What went wrong?\n\nIt was Monday.\n\nDisk full"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["ask", "prompts.jsonl"], "write -i prompts.jsonl"),
        (["ask", "hi", "-m", "gpt-4o", "-m", "o3"], "--responder is given more than once"),
        (["ask", "hi", "-s", "@missing.txt"], "cannot read missing.txt"),
        (["ask", "hi", "-o", "out.parquet"], "dpg writes JSONL"),
        (["judge", "a.jsonl", "--rubric", "quality", "--references", "a.jsonl"], "uses no references"),
    ],
)
def test_an_option_has_its_effect_or_is_refused(dpg, server, args, message):
    dpg.prompts(1)
    dpg.write("a.jsonl", [{"prompt": "Why?", "response": "So."}])
    assert message in dpg(*args, code=2).err and not server.seen
