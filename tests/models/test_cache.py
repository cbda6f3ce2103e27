from tests.judge.test_judge import files
from tests.support.server import Say

ASK = ("ask", "hi", "--method", "original")


def test_a_reply_with_no_verdict_is_asked_for_again(dpg, server):
    server.first("They differ.", "[[C]]")
    assert dpg("judge", *files(dpg), code=1).row["winner"] == "invalid"
    assert [dpg("judge", *files(dpg)).row["winner"] for _ in "12"] == ["tie", "tie"] and len(server.seen) == 2


def test_a_temperature_of_0_shares_the_defaults_replies(dpg, server):
    dpg(*ASK)
    dpg(*ASK, "--temperature", 0)
    assert len(server.seen) == 1


def test_refresh_asks_again_and_stores_the_new_reply(dpg, server):
    server.first("Old", "New")
    assert [dpg(*ASK, *args).out for args in ([], ["--refresh"], [])] == ["Old\n", "New\n", "New\n"]


def test_a_damaged_cache_is_named_and_can_be_cleared(dpg, server):
    server.first(Say("Old"))
    dpg(*ASK)
    dpg.write("cache/replies.sqlite3", b"not a database" * 500)
    error = dpg(*ASK, code=1).err
    assert "is damaged" in error and "dpg cache --clear" in error
    assert "0 stored" in dpg("cache", "--clear", "--yes").out and dpg(*ASK).out == "Plain: hi\n"
