"""Nothing of the user's is lost, and a table's cells stay text."""

import csv
import os
import threading

import openpyxl
import pytest
from openpyxl.utils.escape import unescape

from dpgcli.files.spreadsheets import flatten
from tests.judge.test_judge import files

PLAIN = ("ask", "--method", "original")


def test_other_runs_partial_files_stay_unless_this_run_holds_all_their_rows(dpg):
    other = dpg(*PLAIN, "Another prompt", "--json").out
    same = dpg(*PLAIN, "-i", dpg.prompts(1)).out
    kept = [
        dpg.write(f"out.jsonl.{os.getpid()}.partial", same),
        dpg.write("out.jsonl.99999998.partial", other),
    ]
    dpg.write("out.jsonl.99999999.partial", same + '{"torn')
    dpg(*PLAIN, "-i", dpg.prompts(2), "-o", "out.jsonl")
    assert {path.name for path in dpg.folder.glob("*.partial")} == set(kept)


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_a_file_that_appears_during_the_run_is_not_replaced(dpg, server, force):
    server.script = lambda seen: dpg.write("out.jsonl", "mine\n") and None
    assert ".partial" in dpg(*PLAIN, "-i", dpg.prompts(1), "-o", "out.jsonl", *force, code=1).err
    assert (dpg.folder / "out.jsonl").read_text() == "mine\n"


def test_a_human_judge_with_no_terminal_leaves_the_verdicts(dpg):
    dpg.write("v.jsonl", "earlier\n")
    assert "terminal" in dpg("judge", *files(dpg), "--judge", "human", "--force", "-o", "v.jsonl", code=2).err
    assert (dpg.folder / "v.jsonl").read_text() == "earlier\n"


@pytest.mark.parametrize("command", ["ask", "compare"])
@pytest.mark.parametrize("change", [["--policy", "gpt-4o"], ["--max-tokens", 99], ["--refresh"]], ids=str)
def test_changed_options_are_refused_before_the_first_call(dpg, server, command, change):
    server.script = lambda seen: "[[C]]" if seen.text.startswith("[User Question]") else None
    args = (command, "-i", dpg.prompts(2), "-o", "out")
    dpg(*args)
    calls = len(server.seen)
    assert "--force" in dpg(*args, *change, code=2).err and len(server.seen) == calls


def test_one_slow_row_does_not_hold_up_the_others(dpg, server):
    last_one_asked = threading.Event()

    def script(seen):
        if seen.text.endswith(" 199"):
            last_one_asked.set()
        return "Too late" if seen.text.endswith(" 0") and not last_one_asked.wait(20) else None

    server.script = script
    assert (
        dpg(*PLAIN, "-i", dpg.prompts(200), "--concurrency", 2).rows[0]["response"]
        == "Plain: Describe topic 0"
    )


AWKWARD = ["=1+1", "@SUM(A1)", "- a\n- b", "007", "bell\x07 _x0041_", "x" * 40_000]


def test_a_workbook_holds_every_answer_as_text(dpg, server):
    server.script = lambda seen: AWKWARD[int(seen.text[-1])]
    args = (*PLAIN, "-i", dpg.prompts(len(AWKWARD)), "-o", "out.xlsx")
    dpg(*args)
    header, *rows = openpyxl.load_workbook(dpg.folder / "out.xlsx").active.iter_rows()
    columns = [index for index, cell in enumerate(header) if cell.value.startswith("response")]
    assert ["".join(unescape(row[index].value or "") for index in columns) for row in rows] == AWKWARD
    assert {cell.data_type for row in rows for cell in row if cell.value} == {"s"}
    dpg(*args)
    assert "--force" in dpg(*args, "--limit", 1, code=2).err


def test_a_csv_holds_no_formula(dpg, server):
    server.script = lambda seen: "[[C]]"
    args = ("judge", *files(dpg, a="=1+1", b="-5"), "-o", "out.csv")
    dpg(*args)
    with (dpg.folder / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["a.response"], row["b.response"], row["winner"]) == ("'=1+1", "-5", "tie")
    dpg(*args)


def test_a_users_own_field_named_calls_is_not_summed():
    own = {"calls": ["a", "b"]}
    cells = flatten({"meta": own, "request": {"metadata": own}, "calls": []})
    assert cells == {"meta.calls": '["a", "b"]', "request.metadata.calls": '["a", "b"]'}
