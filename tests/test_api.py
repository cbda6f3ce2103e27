import asyncio
import os
import sys
from pathlib import Path

import pytest

from dpgcli import Client, InputError, RunStopped
from tests.support.server import Fail

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def client(dpg, monkeypatch):
    monkeypatch.setattr(os, "environ", dpg.env)
    with Client() as client:
        yield client


def test_it_gives_the_commands_rows_and_shares_their_cache(client, dpg):
    row = dpg("ask", "Describe tea", "--json").row
    assert {**client.ask("Describe tea"), "calls": None} == {**row, "calls": None}
    assert (client.usage.calls, client.usage.cached) == (0, 3)


def test_it_works_inside_a_running_event_loop(client):
    async def cell():
        return client.ask(client.derive(["Describe tea", {"id": 7, "question": "Describe rice"}]))

    assert [row["response"] for row in asyncio.run(cell())] == ["Final: Describe tea", "Final: Describe rice"]


def test_errors(client, server):
    with pytest.raises(InputError, match="item 2: no prompt found"):
        client.ask(["fine", {"body text": "x"}])
    server.first(Fail(400), Fail(401))
    assert "error" in client.ask("Describe tea")
    with pytest.raises(RunStopped):
        client.ask("Describe tea")
    assert "response" in client.ask("Describe tea")


@pytest.mark.parametrize(
    "option", [{"shots": 0}, {"max_tokens": "9"}, {"max_cost": float("nan")}, {"example_as": "chat"}], ids=str
)
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(InputError, match=next(iter(option))):
        Client(**option)


def test_a_closed_client_says_so(client):
    client.close()
    with pytest.raises(InputError, match="closed"):
        client.ask("Describe tea")


@pytest.mark.parametrize(
    "command", [f"{sys.executable} {EXAMPLES}/compare.py", f"{EXAMPLES}/pipeline.sh"], ids=["py", "sh"]
)
def test_the_examples_run(dpg, server, command):
    server.script = lambda seen: "[[C]]" if seen.text.startswith("[User Question]") else None
    assert "dpg against original is too close to call on 8 prompts" in dpg.shell(command).out


def test_the_cache_can_be_seen_and_cleared(dpg):
    dpg("ask", "Describe tea")
    assert dpg("cache").out.startswith(f"{dpg.folder}/cache/replies.sqlite3\n3 stored")
    dpg("cache", "--clear", stdin="n\n", code=1)
    assert "3 stored" in dpg("cache").out and "\n0 stored" in dpg("cache", "--clear", "--yes").out
