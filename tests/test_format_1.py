"""What the first release stored still opens whole. That release wrote the files in `format_1/`."""

import shutil
from pathlib import Path

import pytest

from tests.support import tiny

MODEL = "toy@http://127.0.0.1:18731/v1"  # nothing listens there, so every reply has to come from the cache


@pytest.fixture(autouse=True)
def stored(dpg):
    shutil.copytree(Path(__file__).with_name("format_1"), dpg.folder, dirs_exist_ok=True)
    dpg.env |= {"DPG_RESPONDER": MODEL, "DPG_JUDGE": MODEL}


def without_calls(value):
    if isinstance(value, list):
        return list(map(without_calls, value))
    return (
        {k: without_calls(v) for k, v in value.items() if k != "calls"} if isinstance(value, dict) else value
    )


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("derived.jsonl", "derive -i prompts.jsonl --no-guard"),
        ("dpg.jsonl", "ask -i prompts.jsonl --no-guard"),
        ("dpg.jsonl", "ask -i derived.jsonl"),
        ("original.jsonl", "ask -i prompts.jsonl --method original"),
        ("verdicts.jsonl", "judge dpg.jsonl original.jsonl --both-orders"),
        ("ratings.jsonl", "judge dpg.jsonl --rubric quality"),
    ],
)
def test_the_stored_replies_give_the_same_records_again(dpg, name, command):
    before = dpg.read(name)
    assert "0 calls made" in dpg(*command.split(), "-o", name, "--retries", 0).err
    assert without_calls(dpg.read(name)) == without_calls(before)


def test_sampled_and_capped_calls_still_hit(dpg):
    args = ("ask", "-i", "prompts.jsonl", "--shots", 2, "--seed", 7, "--example-tokens", 50, "--retries", 0)
    assert "0 calls made" in dpg(*args, "--no-guard").err


def test_the_records_are_reported(dpg):
    report = dpg("report", "verdicts.jsonl", "ratings.jsonl", "dpg.jsonl", "--json").row
    assert report["comparisons"][0]["ties"] == 2 and report["ratings"][0]["mean"] == 5


def test_a_persons_marks_survive_clearing_the_cache(dpg):
    dpg("cache", "--clear", "--yes")
    terminal = dpg.terminal("judge", "dpg.jsonl", "original.jsonl", "--judge", "human", "-o", "mine.jsonl")
    terminal.wait_for("2 of 2")
    terminal.press("q")
    assert terminal.finish() == 0 and [row["id"] for row in dpg.read("mine.jsonl")] == ["1"]


def test_a_training_run_is_a_policy_and_resumes(dpg):
    tiny.save(dpg.folder / "base")
    for name in ("run.json", "adapter_config.json"):
        path = dpg.folder / "run" / name
        path.write_text(path.read_text().replace("/tmp/FOLDER", str(dpg.folder)))
    dpg.env["DPG_DTYPE"] = "float32"
    assert (
        dpg("derive", "Describe tea", "--policy", "run", "--max-tokens", 6, "--json").row["policy"] == "run"
    )
    dpg("train", "-o", "run", "--resume", "--steps", 3)
    metrics = dpg("report", "run", "--json").row["runs"][0]["metrics"]
    assert [row["step"] for row in metrics if row["kind"] == "train"] == [1, 2, 3]
