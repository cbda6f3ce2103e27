"""`dpg train --objective instruction`, against a scripted server."""

import hashlib
import json
import re
import shutil
import signal
import time
from collections import Counter

import pytest

from dpgcli.cli.ui.training_run import run_training
from dpgcli.errors import InputError
from dpgcli.methods import templates
from tests.support.server import HANG, Fail, Say

REWARDS = """
import os, zlib

def thanks(prompts, responses, rows):
    assert all("tier" in row for row in rows)
    return [(1, "Good.") if "Thanks" in one else (0, "It should say thanks.") for one in responses]

def breaks_later(prompts, responses, rows):
    if any("Cheers" in one for one in responses) and not os.path.exists("mended"):
        raise OSError("the grader is down")
    return thanks(prompts, responses, rows)

def length(prompts, responses):
    return [len(one) for one in responses]

def coin(prompts, responses):
    return [zlib.crc32(one.encode()) % 1009 for one in responses]
"""
THANKS = "Answer the question and say thanks."


def is_proposal(seen):
    return "Write a new instruction" in seen.text


def is_final(seen):
    return seen.text.startswith("### Question:")


def closing(seen):
    return seen.text.split("\n\n")[-2]


def number(text):
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4])


def bot(propose=None, final=None):
    """A model that proposes what the feedback asks for, and answers as it is told."""

    def script(seen):
        if is_proposal(seen):
            if propose:
                return propose(seen)
            text = THANKS if "should say thanks" in seen.text else f"Say cheers {number(seen.text) % 1000}."
            return f"Here it is. <instruction>{text}</instruction>"
        if is_final(seen):
            opening = next((word for word in ("Thanks", "Cheers") if word.lower() in closing(seen)), "Listen")
            return final(seen) if final else f"{opening}: {seen.question[9:]}"
        return None

    return script


@pytest.fixture
def train(dpg, server):
    server.script = bot()
    dpg.write("rewards.py", REWARDS)
    rows = [
        {"id": n, "prompt": f"Describe secret topic {n}", "tier": "a", "gold": "Thanks"} for n in range(45)
    ]
    dpg.write("data.jsonl", rows)

    def arguments(*more, reward="rewards.py:thanks", steps=3):
        task = "--objective", "instruction", "--data", "data.jsonl", "--reward", reward
        return "train", *task, "--steps", steps, "--batch-size", 4, "-o", "run", *more

    return arguments


def learnt(dpg, name="answer", run="run"):
    return (dpg.folder / run / "policy" / f"{name}.txt").read_text()


def test_it_learns_from_reasons_and_the_policy_can_be_shared_and_edited(dpg, server, train):
    done = dpg(*train())
    assert "trained is better than untrained on 15 prompts" in done.out
    assert "trained is better than plain on 15 prompts" in done.out and "dpg ask --policy run" in done.err
    assert learnt(dpg) == f"{THANKS}\n\n### Question: {{prompt}}\n"
    assert learnt(dpg, "rewrite") == f"{templates.DERIVE}\n"

    parts = [{row["id"] for row in dpg.read(f"run/{name}.jsonl")} for name in ("train", "held_out", "test")]
    assert sum(map(len, parts)) == len(set().union(*parts)) == 45
    assert {row["id"] for row in dpg.read("run/verdicts.jsonl")} == parts[2]
    assert not {row["id"] for row in dpg.read("run/rollouts.jsonl")} & parts[2]
    shown = " ".join(seen.text for seen in server.seen if is_proposal(seen))
    assert set(re.findall(r"topic (\d+)", shown)) <= parts[0]
    report = dpg("report", "run").out
    assert "proposed" in report and "trained is better than plain" in report

    shared = shutil.copytree(dpg.folder / "run/policy", dpg.folder / "shared")
    assert not any("secret" in path.read_text() for path in shared.iterdir())
    for policy in ("run", "shared"):
        assert dpg("ask", "Describe tea", "--policy", policy).out.strip() == "Thanks: tea"
    dpg.write("shared/answer.txt", "Say cheers.\n\n### Question: {prompt}")
    assert dpg("ask", "Describe tea", "--policy", "shared").out.strip() == "Cheers: tea"
    dpg.write("shared/answer.txt", "Say cheers.")
    assert "answer.txt needs {prompt}" in dpg("ask", "Describe tea", "--policy", "shared", code=2).err


def test_it_imports_nothing_that_training_weights_needs(dpg, train):
    log = dpg(*train(steps=1), PYTHONPROFILEIMPORTTIME="1").err
    imported = set(re.findall(r"\| +(\w+)$", log, re.MULTILINE))
    assert "gepa" in imported and not imported & {"torch", "deepspeed", "datasets", "transformers", "litellm"}


def test_each_role_has_its_own_model_and_a_chat_judge_gives_the_reasons(dpg, server, train):
    def script(seen):
        if seen.body["model"] != "judge":
            return bot()(seen)
        assert "Be grateful" in seen.body["messages"][0]["content"]
        first, second = seen.text.split("Start of Assistant B")
        return f"It should say thanks. [[{'A' if 'Thanks' in first else 'B' if 'Thanks' in second else 'C'}]]"

    server.script = script
    roles = "--policy", f"small@{server.url}", "--proposer", f"large@{server.url}"
    arguments = train(*roles, "--criteria", "Be grateful", reward=f"judge@{server.url}")
    assert "Training helped" in dpg(*arguments, DPG_PROPOSER_KEY="own-key").err
    proposals = [seen for seen in server.seen if is_proposal(seen)]
    assert {(one.body["model"], one.headers["authorization"]) for one in proposals} == {
        ("large", "Bearer own-key")
    }
    assert dpg("derive", "Describe tea", "--policy", "run", "--json").row["policy"] == f"small@{server.url}"


def test_a_gold_column_is_a_reward(dpg, server, train):
    server.script = bot(
        lambda seen: THANKS,
        lambda seen: "The working is long, but that is no fault. Thanks" if "thanks" in seen.text else "No",
    )
    assert "--reference-field" in dpg(*train(reward="match"), code=2).err
    assert "Training helped" in dpg(*train("--reference-field", "gold", reward="match")).err


@pytest.fixture
def in_process(dpg, server, train, monkeypatch, capfd):
    """Trains in this process, which is quicker, and returns what was printed."""
    monkeypatch.chdir(dpg.folder)
    monkeypatch.setenv("DPG_CACHE_DIR", str(dpg.folder / "cache"))

    def run(name="run", **changes):
        settings = {"objective": "instruction", "data": "data.jsonl", "responder": server.model}
        run_training(settings | {"steps": 3, "batch_size": 4} | changes, name, resume=False)
        return "".join(capfd.readouterr())

    return run


def test_a_coin_claims_a_gain_in_at_most_one_run_of_twenty(dpg, server, in_process):
    # Every instruction gives another answer of the same length, to which the judge gives a random score.
    # With no length control, the report's interval is all that stands against luck.
    server.script = bot(
        lambda seen: f"Try way {number(seen.text) % 5}.", lambda seen: f"Answer {number(seen.text):010}"
    )
    told = [
        in_process(f"run-{seed}", reward="rewards.py:coin", seed=seed, steps=5, length_control=False)
        for seed in range(20)
    ]
    assert sum("did not help" not in one for one in told) >= 5  # luck on the held-out prompts is common
    assert sum("Training helped" in one for one in told) <= 1


def test_the_search_ends_once_it_wins_on_every_held_out_prompt(dpg, server, in_process):
    def script(seen):
        if not seen.text.startswith("[User Question]"):
            return bot(lambda seen: THANKS)(seen)
        first, second = ("Thanks" in one for one in re.findall(r"Assistant .'s Answer\]\n(.+)", seen.text))
        return f"[[{'A' if first > second else 'B' if second > first else 'C'}]]"

    server.script = script
    assert "Training helped" in in_process(reward=server.model, steps=20, length_control=False)
    assert sum(map(is_proposal, server.seen)) == 1


@pytest.mark.parametrize("padding", ["!", " And there is a good deal more to say."], ids=["slightly", "much"])
@pytest.mark.parametrize("judge", ["function", "chat"])
def test_a_judge_that_likes_only_length_gets_no_recommendation(dpg, server, in_process, judge, padding):
    def final(seen):
        return f"Final: {seen.question}{padding}" if "more" in closing(seen) else "Short"

    def script(seen):
        if not seen.text.startswith("[User Question]"):
            return bot(lambda seen: "Say more.", final)(seen)
        first, second = map(len, re.findall(r"Start of Assistant .'s Answer\]\n(.*)", seen.text))
        return f"[[{'A' if first > second else 'B' if second > first else 'C'}]]"

    server.script = script
    told = in_process(reward="rewards.py:length" if judge == "function" else server.model)
    assert "trained is better than plain" in told and "is not recommended" in told
    assert "length may explain its lead" in told
    assert all(row["reward"] <= row["plain_reward"] for row in dpg.read("run/rollouts.jsonl"))


@pytest.mark.parametrize(
    ("proposal", "cause"),
    [
        (lambda seen: "Say thanks, as for " + re.findall(r"message: (Describe.*)", seen.text)[0], "copies"),
        (lambda seen: "Say thanks for {prompt} and stop.", "of its own"),
        (lambda seen: Say("<instruction>Say thanks and", "length"), "cut off"),
        (lambda seen: "Say thanks. " * 150, "too long"),
    ],
)
def test_a_bad_proposal_is_never_tried(dpg, server, in_process, proposal, cause):
    server.script = bot(proposal)
    assert "did not help" in in_process(reward="rewards.py:thanks")
    assert [cause in row["rejection"] for row in dpg.read("run/proposals.jsonl")] == [True] * 3
    assert learnt(dpg) == f"{templates.WITH_EXAMPLE}\n"
    assert not any("thanks" in seen.text for seen in server.seen if not is_proposal(seen))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_repeats_only_the_calls_in_flight(dpg, server, train, stop):
    def calls():
        return Counter(json.dumps(seen.body) for seen in server.seen)

    dpg(*train(), DPG_CACHE_DIR=str(dpg.folder / "other"))
    unbroken, whole = calls(), (dpg.folder / "run").rename(dpg.folder / "whole")
    server.seen.clear()
    server.script = lambda seen: HANG if len(server.seen) > 95 else bot()(seen)
    with dpg.start(*train("--concurrency", 2)) as process:
        server.wait_for(96)
        time.sleep(0.2)
        process.send_signal(stop)
        assert process.wait(30) == (130 if stop == signal.SIGINT else -stop)
    with (dpg.folder / "run/rollouts.jsonl").open("a") as log:
        log.write('{"instructions": "torn')
    server.script = bot()
    assert "cannot change" in dpg("train", "-o", "run", "--resume", "--seed", 1, code=2).err
    dpg("train", "-o", "run", "--resume")
    assert calls().keys() == unbroken.keys() and 1 <= (calls() - unbroken).total() <= 2
    for name in ("policy/answer.txt", "rollouts.jsonl", "proposals.jsonl"):
        assert (dpg.folder / "run" / name).read_text() == (whole / name).read_text()
    ours, theirs = (
        [row | {"seconds": 0} for row in dpg.read(f"{run}/metrics.jsonl")] for run in ("run", "whole")
    )
    assert ours == theirs


def test_a_dry_run_bounds_the_calls_and_the_cap_holds(dpg, server, train):
    arguments = train("--price", "100,100", "--max-tokens", 50)
    plan = dpg(*arguments, "--dry-run").out
    assert not server.seen and not (dpg.folder / "run").exists()
    stopped = dpg(*arguments, "--max-cost", 0.8, code=1).err
    assert "past --max-cost 0.8" in stopped and "--resume" in stopped
    assert 0.4 < sum(row["cost"] for row in dpg.read("run/usage.jsonl")) <= 0.8
    assert "Training helped" in dpg("train", "-o", "run", "--resume", "--max-cost", 50).err
    assert len(server.seen) <= int(re.search(r"about (\d+) if every", plan)[1]) < 3 * len(server.seen)


def test_a_failing_reward_stops_the_run_and_keeps_the_best_so_far(dpg, server, train):
    arguments = train(reward="rewards.py:breaks_later", steps=4)
    error = dpg(*arguments, code=1).err
    assert "the grader is down" in error and "of step 1, is kept" in error and THANKS in learnt(dpg)
    dpg.write("mended", "")
    assert "Training helped" in dpg("train", "-o", "run", "--resume").err


def test_a_failing_proposer_stops_the_run_at_once(dpg, server, train):
    server.script = bot(lambda seen: Fail(400, "no such deployment"))
    assert "no such deployment" in dpg(*train(), code=1).err
    assert is_proposal(server.seen[-1]) and [row["step"] for row in dpg.read("run/metrics.jsonl")] == [0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": "human"}, "a person cannot be the reward"),
        ({"reward": "rewards.py:length", "limit": 9}, "at least 10"),
        ({"reward": "rewards.py:length", "lora_rank": 4}, "for training weights"),
        ({"reward": "rewards.py:length", "criteria": "Kind"}, "cannot read --criteria"),
        ({}, "--reward"),
    ],
)
def test_bad_settings_are_refused_before_any_call(server, in_process, changes, message):
    with pytest.raises(InputError, match=message):
        in_process(**changes)
    assert not server.seen
