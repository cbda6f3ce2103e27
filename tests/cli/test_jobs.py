"""Long runs: order, concurrency, cost, interruption and the output file."""

import json
import random
import signal
import sqlite3
import threading
import time
from collections import Counter
from subprocess import PIPE

import pytest

from tests.support.server import HANG, Fail, Say


def slowly(seen):
    time.sleep(random.random() * 0.04)


def test_rows_come_in_order_with_no_barrier_between_steps(dpg, server):
    others_done = threading.Event()

    def script(seen):
        if seen.step == "derive" and seen.question.endswith(" 0"):
            others_done.wait(30)
        if seen.step == "final" and seen.question.endswith(" 19"):
            others_done.set()

    server.script = script
    rows = dpg("ask", "-i", dpg.prompts(20), "--concurrency", 4).rows
    assert [row["response"] for row in rows] == [f"Final: Describe topic {n}" for n in range(20)]
    finals = [seen.question for seen in server.seen if seen.step == "final"]
    assert finals.index("Describe topic 0") > finals.index("Describe topic 19")


def test_kill_9_repeats_only_the_calls_in_flight(remote, server):
    server.script = slowly
    args = ("ask", "-i", remote.prompts(60), "-o", "out.jsonl", "--concurrency", 4)
    moments = (1, 37, 90, 160)
    for requests in moments:
        with remote.start(*args) as process:
            server.wait_for(requests)
            process.kill()
        assert not (remote.folder / "out.jsonl").exists()
    remote(*args)
    assert [row["response"] for row in remote.read("out.jsonl")] == [
        f"Final: Describe topic {n}" for n in range(60)
    ]
    assert 180 <= len(server.seen) <= 180 + 4 * len(moments)
    assert not list(remote.folder.glob("*.partial"))


def test_ctrl_c_is_exit_130_and_resumes(remote, server):
    server.script = lambda seen: HANG if seen.question.endswith(" 3") else None
    args = ("ask", "-i", remote.prompts(6), "--concurrency", 1)
    with remote.start(*args) as process:
        server.wait_for(10)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert b"Traceback" not in process.stderr.read()
    server.first()
    assert len(remote(*args).rows) == 6 and len(server.seen) == 19


def test_a_full_disk_stops_the_run_and_loses_nothing_stored(remote, server):
    remote.prompts(40)
    result = remote.shell("ulimit -f 150; dpg ask -i prompts.jsonl --concurrency 2", code=1)
    assert "cannot store replies" in result.err and 0 < len(server.seen) < 120
    assert len(remote("ask", "-i", "prompts.jsonl").rows) == 40
    assert len(server.seen) <= 122


def test_a_full_output_device_is_reported(dpg):
    assert "No space left" in dpg.shell(f"dpg ask -i {dpg.prompts(2)} > /dev/full", code=1).err


def test_runs_share_a_new_cache(remote, server):
    names = [remote.write(f"{k}.txt", "".join(f"Describe {k} {n}\n" for n in range(20))) for k in "ab"]
    remote.shell(f"dpg ask -i {names[0]} -o a.jsonl & dpg ask -i {names[1]} -o b.jsonl; wait $!")
    assert len(remote.shell("cat a.txt b.txt | dpg ask -i -").rows) == 40 and len(server.seen) == 120


def test_a_locked_cache_is_waited_for(dpg):
    (dpg.folder / "cache").mkdir()
    other = sqlite3.connect(dpg.folder / "cache/replies.sqlite3", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    with dpg.start("ask", "Describe tea") as process:
        time.sleep(1.5)
        other.close()
        assert process.wait(60) == 0


def test_head_stops_the_run_quietly(dpg, server):
    server.script = lambda seen: None if seen.question.endswith(" 0") else HANG
    result = dpg.shell(f"timeout 30 dpg ask -i {dpg.prompts(500)} --concurrency 2 | head -1")
    assert (result.row["id"], result.err) == ("0", "") and len(server.seen) <= 5


def test_a_reader_that_leaves_in_mid_answer_ends_the_call(dpg, server):
    server.script = lambda seen: Say("word " * 40, gate=server.closing) if seen.step == "final" else None
    result = dpg.shell("timeout 30 dpg ask 'Describe tea' | head -c 4")
    assert (result.out, result.err, len(server.seen)) == ("word", "", 3)


def test_a_slow_pipe_is_waited_for_with_a_notice(dpg, server):
    with dpg.start("ask", "What went wrong?", "--method", "original", stdin=PIPE) as process:
        assert b"</dev/null" in process.stderr.readline()
        out, err = process.communicate(b"Disk full\n", 60)
    assert out == b"Plain: What went wrong?\n\nDisk full\n" and b"as the prompt's passage" in err


def test_a_pipe_flows_row_by_row(dpg):
    with dpg.start("ask", stdin=PIPE) as process:
        for n in range(2):
            process.stdin.write(b'{"prompt": "Describe topic %d"}\n' % n)
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["response"] == f"Final: Describe topic {n}"
        process.stdin.write(b"{broken\n")
        process.stdin.flush()
        assert process.wait(30) == 2 and b"standard input, line 3" in process.stderr.read()


def test_a_dry_run_counts_and_prices_without_calling(remote, server):
    args = ("ask", "-i", remote.prompts(10), "-o", "out.jsonl")
    plan = remote(*args, "--dry-run", "--json").row
    assert (plan["rows"], plan["calls"], plan["output_tokens"]) == (10, 30, 10_800) and 0.05 < plan[
        "cost"
    ] < 0.2
    assert not server.seen and not list(remote.folder.glob("out*"))
    remote(*args, "--limit", 4)
    assert "18 calls to make, 12 cached" in remote(*args, "--dry-run").out


def test_max_cost_holds_under_concurrency_and_the_run_resumes(remote, server):
    server.script = lambda seen: None if seen.step == "derive" else Say("word " * 800)
    args = ("ask", "-i", remote.prompts(30), "--concurrency", 30)
    assert "--max-cost 0.1" in remote(*args, "--max-cost", 0.1, code=1).err
    calls = [call for row in remote(*args).rows for call in row["calls"]]
    assert 0.07 < sum(call["cost"] for call in calls if call["cached"]) <= 0.1
    assert len(server.seen) == 90


def test_cost_is_the_list_price(dpg, server):
    server.first("x" * 399)
    (call,) = dpg("ask", "y" * 39, "--method", "original", "--responder", "gpt-4o", "--json").row["calls"]
    assert (call["input_tokens"], call["output_tokens"]) == (10, 100)
    assert call["cost"] == pytest.approx(10 * 2.5e-6 + 100 * 1e-5)


def test_requests_a_minute(dpg, server):
    started = time.monotonic()
    dpg("derive", "-i", dpg.prompts(5), "--rpm", 120)
    assert all(seen.at - started >= 0.5 * n for n, seen in enumerate(server.seen))


def test_identical_rows_in_flight_share_their_calls(dpg, server):
    rows = dpg("ask", "-i", dpg.write("same.txt", "Describe tea\n" * 5)).rows
    assert len({row["id"] for row in rows}) == 5 and len(server.seen) == 3


@pytest.mark.parametrize("change", [["--limit", 1], ["--method", "original"], ["--responder", "gpt-4o"]])
def test_an_output_with_other_rows_is_not_replaced(dpg, server, change):
    args = ("ask", "-i", dpg.prompts(3), "-o", "out.jsonl")
    dpg(*args, "--limit", 2)
    dpg(*args)
    before, calls = dpg.read("out.jsonl"), len(server.seen)
    assert "--force" in dpg(*args, *change, code=2).err
    assert (dpg.read("out.jsonl"), len(server.seen)) == (before, calls)
    dpg(*args, *change, "--force")
    assert dpg.read("out.jsonl") != before


def test_the_input_is_not_replaced(dpg):
    assert "dpg did not write it" in dpg("ask", "-i", dpg.prompts(2), "-o", "prompts.jsonl", code=2).err


def test_failures_do_not_replace_answers_but_answers_replace_failures(dpg, server):
    args = ("ask", "-i", dpg.prompts(2), "-o", "out.jsonl", "--no-cache")
    server.first(Fail(400))
    dpg(*args, code=1)
    dpg(*args)
    server.first(Fail(400))
    assert ".partial" in dpg(*args, code=1).err
    assert Counter("response" in row for row in dpg.read("out.jsonl")) == {True: 2}
