"""Conversations and requests as an application logs them."""

import pytest

from tests.serve.test_serve import CALLS, TEA, TOOLS
from tests.support.server import Say

IMAGE = [
    {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    {"type": "text", "text": "What is it?"},
]
TOOL_TURNS = [
    {"role": "assistant", "content": None, "tool_calls": CALLS[:1]},
    {"role": "tool", "content": "lost", "tool_call_id": "c1"},
]


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        (
            {"messages": TEA, "response_format": {"type": "json_object"}, "temperature": 0.3},
            "response_format",
        ),
        ({"messages": TEA, "tools": TOOLS, "tool_choice": "required"}, "tools"),
        ({"messages": [*TEA, *TOOL_TURNS], "tools": TOOLS}, "tools"),
        ({"messages": [{"role": "user", "content": IMAGE}], "top_p": 0.5}, "attachment"),
    ],
)
def test_a_request_that_a_method_would_disturb_goes_through_untouched(dpg, server, request_, reason):
    logged = request_ | {"messages": [*request_["messages"], {"role": "assistant", "content": "Old answer"}]}
    row = dpg.shell(f"dpg derive -i {dpg.write('log.jsonl', [logged])} | dpg ask").row
    assert row["fallback"] == reason and [seen.body for seen in server.seen] == [{"model": "toy", **request_}]


def test_tool_calls_in_a_reply_are_kept_and_judged(dpg, server):
    name = dpg.write(
        "log.jsonl", [{"messages": [*TEA, {"role": "assistant", "content": "No idea."}], "tools": TOOLS}]
    )
    server.first(Say(None, "tool_calls", tool_calls=CALLS), "[[C]]")
    dpg("compare", "-i", name, "--methods", "logged", "-o", "out")
    assert dpg.read("out/original.jsonl")[0]["tool_calls"] == CALLS
    assert '[Calls the tool find with {"id": 2}]' in server.seen[1].text and "No idea." in server.seen[1].text


def test_every_turn_is_answered_and_judged_with_each_sides_own_transcript(dpg, server):
    server.script = lambda seen: "[[C]]" if seen.text.startswith("[User Question]") else None
    name = dpg.write("q.jsonl", [{"question_id": 7, "turns": ["Describe tea", "And rice?"]}])
    dpg("compare", "-i", name, "--all-turns", "--methods", "dpg", "-o", "out")
    assert [row["id"] for row in dpg.read("out/dpg-vs-original.jsonl")] == ["7", "7/turn2"]
    (judged,) = [seen.text for seen in server.seen if seen.text.startswith("[User Question]\nAnd rice?")]
    for kind in ("Plain", "Final"):
        assert f"Assistant: {kind}: Describe tea\n\nUser: And rice?\n\nAssistant: {kind}: And rice?" in judged
    assert len(dpg("judge", "out/dpg.jsonl", "out/original.jsonl").rows) == 2
