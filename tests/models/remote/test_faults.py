"""What remote models do wrong, on both transports, through the command and real HTTP."""

import socket
import sqlite3
from collections import Counter
from itertools import pairwise

import pytest

from tests.support.server import DROP, HANG, TRICKLE, Fail, Raw, Say, Server

ASK = ("ask", "--method", "original")


def each_row_gets(dpg, server, replies, *args, code=0, then=None):
    """Row n gets replies[n] at its first attempt, and `then` (or the usual reply) at later ones."""
    attempts = Counter()

    def script(seen):
        n = int(seen.text.split()[-1])
        attempts[n] += 1
        return replies[n] if attempts[n] == 1 or then == "again" else then

    server.script = script
    return dpg(*ASK, "-i", dpg.prompts(len(replies)), *args, code=code), attempts


def stored(dpg):
    with sqlite3.connect(dpg.folder / "cache/replies.sqlite3") as db:
        return [reply for (reply,) in db.execute("SELECT reply FROM replies")]


def test_passing_faults_are_retried(remote, server):
    faults = [Fail(429), Fail(500), Fail(502), Fail(503), Fail(529), DROP, HANG, TRICKLE]
    result, attempts = each_row_gets(remote, server, faults, "--timeout", 6)
    assert [row["response"] for row in result.rows] == [f"Plain: Describe topic {n}" for n in range(8)]
    assert set(attempts.values()) == {2}


def test_there_is_one_retry_layer(remote, server):
    _, attempts = each_row_gets(remote, server, [Fail(500), DROP], "--retries", 1, code=1, then="again")
    assert attempts == {0: 2, 1: 2}


def test_a_call_has_an_overall_deadline(remote, server):
    result, attempts = each_row_gets(
        remote, server, [TRICKLE], "--timeout", 1, "--retries", 50, code=1, then="again"
    )
    assert "--timeout" in result.row["error"] and attempts[0] <= 3


def test_retry_after_holds_back_the_whole_group(remote, server):
    def script(seen):
        if seen is server.seen[0]:
            server.wait_for(2)
            return Fail(429, headers={"Retry-After": "3"})
        server.closing.wait(1.5 if seen is server.seen[1] else 0)
        return None

    server.script = script
    remote(*ASK, "-i", remote.prompts(4), "--concurrency", 2)
    assert len(server.seen) == 5
    assert all(seen.at - server.seen[1].at >= 3 for seen in server.seen[2:])


def test_retries_are_jittered(dpg, server):
    each_row_gets(dpg, server, [Fail(500)] * 12)
    retries = sorted(seen.at for seen in server.seen[12:])
    assert sum(later - earlier for earlier, later in pairwise(retries)) > 0.1


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (Fail(401, "bad credentials"), "and its access"),
        (Fail(403, "not allowed"), "and its access"),
        (Fail(404, "model: nope", "not_found_error"), "Check the model's name"),
        (Fail(429, "You exceeded your current quota", "insufficient_quota"), "quota or credit is spent"),
    ],
    ids=["401", "403", "404", "quota"],
)
def test_hopeless_faults_stop_the_run_at_once(remote, server, fault, remedy):
    server.script = lambda seen: fault
    result = remote("ask", "-i", remote.prompts(100), "--concurrency", 2, "-o", "out.jsonl", code=1)
    assert remedy in result.err and len(server.seen) <= 2
    assert not list(remote.folder.glob("out*"))


def test_a_server_that_is_not_there_stops_the_run(remote):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        args = ("-i", remote.prompts(100), "--retries", 0)
        result = remote(*ASK, *args, code=1, OPENAI_BASE_URL=url, ANTHROPIC_API_BASE=url)
    assert "that the server is running" in result.err and not result.out


def test_a_server_that_only_fails_stops_the_run(dpg, server):
    server.script = lambda seen: Fail(500)
    assert "in a row have failed" in dpg(*ASK, "-i", dpg.prompts(500), "--retries", 0, code=1).err
    assert len(server.seen) < 100


def test_a_long_or_refused_prompt_fails_its_row_alone(remote, server):
    replies = [Fail(400, "prompt is too long"), Fail(400, "against policy"), Say("I", "content_filter"), None]
    result, attempts = each_row_gets(remote, server, replies, code=1)
    assert [("error" in row, "response" in row) for row in result.rows] == [(True, False)] * 3 + [
        (False, True)
    ]
    assert set(attempts.values()) == {1} and "3 failed" in result.err


def test_a_200_with_no_answer_is_a_failure_and_is_not_stored(remote, server):
    replies = [
        Raw("<html>Sign in</html>", "text/html"),
        Raw('{"error": {"message": "overloaded"}}'),
        Raw('{"choices": [], "content": []}'),
        Raw('{"choices": 3}'),
        Say(None),
        Say(""),
        Say(" \n"),
    ]
    result, _ = each_row_gets(remote, server, replies, "--retries", 0, code=1)
    assert ["error" in row and "response" not in row for row in result.rows] == [True] * 7
    assert not stored(remote)


def test_an_empty_reply_is_never_an_example(remote, server):
    server.script = lambda seen: "" if seen.text.startswith("In depth") else None
    row = remote("ask", "Describe tea", "--json", "--retries", 0).row
    assert (row["fallback"], row["response"]) == ("empty_example", "Plain: Describe tea")


def test_a_stream_with_no_finish_reason_is_a_failure(remote, server):
    server.script = lambda seen: Say("Final: Desc", None) if seen.step == "final" else None
    assert "failed" in remote("ask", "Describe tea", "--retries", 0, code=1).err
    assert len(stored(remote)) == 2
    server.first(Say("Final: Desc", None))
    assert remote("ask", "Describe tea").out == "Final: Describe tea\n"


def test_a_retry_that_contradicts_the_pipe_is_reported_and_stored(dpg, server):
    server.first(None, None, Say("Another start", None))
    assert "--no-stream" in dpg("ask", "Describe tea", code=1).err
    assert dpg("ask", "Describe tea").out == "Final: Describe tea\n"


def test_our_defaults_are_dropped_for_a_model_that_refuses_them(remote, server):
    def script(seen):
        refused = next((name for name in ("temperature", "top_p") if name in seen.body), None)
        return refused and Fail(400, f"Unsupported parameter: '{refused}' is not supported with this model.")

    server.script = script
    rows = remote(*ASK, "-i", remote.prompts(3), "--concurrency", 1).rows
    assert [row["calls"][0]["sent"] for row in rows] == [{"max_tokens": 1024}] * 3 and len(server.seen) == 5
    assert "refuses --temperature" in remote(*ASK, "hi", "--temperature", 0.5, code=2).err


def test_max_completion_tokens_is_used_where_max_tokens_is_refused(remote, server):
    server.first(Fail(400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens'."))
    assert remote(*ASK, "hi", "--json").row["calls"][0]["sent"]["max_completion_tokens"] > 16_000


def test_a_known_reasoning_model_is_asked_rightly_the_first_time(dpg, server):
    dpg(*ASK, "hi", "--responder", "o3")
    (seen,) = server.seen
    assert set(seen.body) == {"model", "messages", "max_completion_tokens"}


def test_a_model_that_spends_its_budget_on_thinking_gets_room(remote, server):
    server.script = lambda seen: Say(None, "length", "hmm") if seen.body["max_tokens"] < 5000 else None
    assert remote(*ASK, "hi").out == "Plain: hi\n"
    assert "Raise --max-tokens" in remote(*ASK, "hi", "--max-tokens", 50, "--retries", 0, code=1).err


def test_room_to_think_shrinks_to_what_the_model_allows(dpg, server):
    def script(seen):
        limit = seen.body["max_tokens"]
        return (
            Fail(400, "max_tokens is too large")
            if limit > 8000
            else Say("<think>", "length")
            if limit < 2000
            else None
        )

    server.script = script
    assert dpg(*ASK, "hi").out == "Plain: hi\n"


@pytest.mark.parametrize(
    "wrap",
    [
        lambda text: f"<think>\nsecret\n</think>\n\n{text}",
        lambda text: f"secret, secret\n</think>\n{text}",
        lambda text: Say(text, reasoning="secret"),
    ],
    ids=["tags", "lone close", "field"],
)
def test_thinking_is_kept_out(remote, server, wrap):
    server.script = lambda seen: wrap("In depth: Describe tea" if seen.step == "derive" else "It is a drink.")
    result = remote("ask", "Describe tea", "--show-example")
    assert result.out == "It is a drink.\n" and len(server.seen) == 3
    assert "secret" not in result.err + server.seen[-1].text + str(stored(remote))


def test_unclosed_thinking_is_no_answer(remote, server):
    server.script = lambda seen: "<think>still going"
    assert "response" not in remote(*ASK, "hi", "--json", "--retries", 0, code=1).row


def test_a_cut_answer_is_marked_and_counted(remote, server):
    result, _ = each_row_gets(remote, server, [Say("It is", "length"), None])
    assert [row.get("cut_off") for row in result.rows] == [True, None]
    assert result.rows[0]["calls"][0]["finish_reason"] == "length" and "1 cut off" in result.err


def test_endpoints_and_samples_never_share_replies(remote, server):
    server.script = lambda seen: f"draw {id(seen)}"
    args = (*ASK, "-i", remote.write("q.txt", "hi\nhi\nhi"), "--temperature", 1)
    draws = [row["response"] for row in remote(*args).rows]
    assert len(set(draws)) == 3 and [row["response"] for row in remote(*args).rows] == draws
    other = Server()
    rows = remote(*args, OPENAI_BASE_URL=other.url, ANTHROPIC_API_BASE=other.root).rows
    other.close()
    assert {row["response"] for row in rows} == {"Plain: hi"}


def test_no_key_is_shown_or_stored(remote, server):
    def script(seen):
        key = seen.headers.get("x-api-key") or seen.headers["authorization"]
        return (
            Fail(400, f"no: {key}")
            if seen.text == "bad"
            else None
            if seen.step == "derive"
            else f"Yours is {key}."
        )

    server.script = script
    keys = {name: f"{remote.env[name]}\n" for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")}
    streamed = remote("ask", "Describe tea", **keys)
    failed = remote(*ASK, "bad", "--json", code=1, **keys)
    assert "0123456789" in str(server.seen[0].headers) and streamed.out.endswith("[redacted].\n")
    assert "sk-" not in str([streamed, failed, stored(remote)])


def test_words_that_only_look_like_keys_stay_in_answers(dpg):
    result = dpg(*ASK, "password customer_id", SORT_KEY="customer_id", DPG_RESPONDER_KEY="password")
    assert result.out == "Plain: password customer_id\n"


def test_a_server_gets_its_roles_key_and_nothing_of_openais(dpg, server):
    ambient = {
        "OPENAI_ORG_ID": "org-mine",
        "OPENAI_CUSTOM_HEADERS": "X-Token: mine",
        "OPENAI_ADMIN_KEY": "mine",
    }
    dpg("ask", "Describe tea", "--policy", f"p@{server.url}", DPG_POLICY_KEY="policy-key", **ambient)
    assert [seen.headers["authorization"] for seen in server.seen] == [
        "Bearer policy-key",
        *["Bearer unused"] * 2,
    ]
    assert "mine" not in str(server.seen) and "sk-" not in str(server.seen)


def test_no_banner_no_dotenv_and_no_other_connection(remote, server):
    remote.write(".env", "CANARY=1\n")
    remote.write(
        "sitecustomize.py",
        "import atexit, os, sys\n"
        "def refuse(event, args):\n"
        "    if event == 'socket.getaddrinfo' and args[0] != '127.0.0.1':\n"
        "        print('looked up', args[0])\n"
        "        raise OSError\n"
        "sys.addaudithook(refuse)\n"
        "atexit.register(lambda: 'CANARY' in os.environ and print('read .env'))\n",
    )
    server.first(Fail(500))
    result = remote(*ASK, "hi", "-q", PYTHONPATH=str(remote.folder))
    assert (result.out, result.err) == ("Plain: hi\n", "")


def test_an_unknown_price_is_not_zero(remote):
    model = ("--responder", f"{remote.env['DPG_RESPONDER']}-unlisted")
    result = remote(*ASK, "hi", "--json", *model)
    assert result.row["calls"][0]["cost"] is None and "cost unknown" in result.err
    assert "--max-cost cannot hold" in remote(*ASK, "hi", *model, "--max-cost", 1, code=2).err
