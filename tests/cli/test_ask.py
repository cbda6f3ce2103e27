import json
import threading

import pytest

from tests.support.server import Fail, Say

TEA = "Describe green tea benefits"


def test_algorithm_2_sends_the_papers_three_messages(remote, server):
    result = remote("ask", TEA, "--no-guard")
    derive, demonstrate, answer = server.seen
    assert derive.text.startswith(
        "### Instruction: Please provide a more comprehensive, easily understandable"
    )
    assert derive.text.endswith(f"Here is my original question:\n\n### Question: {TEA}")
    assert demonstrate.text == f"In depth: {TEA}"
    assert answer.text == (
        f"### Question: In depth: {TEA}\n\n### Response: Plain: In depth: {TEA}\n\n"
        "Given the above Question and Response as an example, emulate the way it responds to the question "
        f"to reply to the following question:\n\n### Question: {TEA}"
    )
    for seen in server.seen:
        assert len(seen.body["messages"]) == 1
        assert (seen.body["temperature"], seen.body["top_p"], seen.body["max_tokens"]) == (0, 0.9, 1024)
    assert result.out == f"Final: {TEA}\n"
    assert "3 calls made" in result.err and "unknown" not in result.err


@pytest.mark.parametrize(
    ("method", "steps", "last"),
    [
        ("original", ["answer"], TEA),
        ("derived", ["derive", "answer"], f"In depth: {TEA}"),
        ("detailed", ["answer"], f"{TEA}\n\nPlease give a thorough"),
        ("bpo", ["derive", "answer"], f"In depth: {TEA}"),
        ("bpo+icl", ["derive", "demonstrate", "answer"], f"### Question: In depth: {TEA}\n"),
        ("pas", ["derive", "answer"], f"{TEA}\n\nIn depth"),
        ("pas+icl", ["derive", "demonstrate", "answer"], f"### Question: {TEA}\n\nIn depth"),
        ("self-refine", ["draft", "feedback", "revise", "feedback", "answer"], "Now answer my original"),
    ],
)
def test_methods(dpg, server, method, steps, last):
    row = dpg("ask", TEA, "--method", method, "--rounds", 2, "--json").row
    assert [call["step"] for call in row["calls"]] == steps
    assert server.seen[-1].text.startswith(last)
    assert (row["v"], row["prompt"], row["method"], row["responder"]) == (1, TEA, method, server.model)


def test_methods_that_share_a_call_share_its_reply(dpg, server):
    dpg("ask", TEA)
    assert all(call["cached"] for call in dpg("ask", TEA, "--method", "derived", "--json").row["calls"])
    assert len(server.seen) == 3


def test_the_example_can_be_earlier_turns(dpg, server):
    dpg("ask", TEA, "--example-as", "turns")
    texts = [message["content"] for message in server.seen[-1].body["messages"]]
    assert texts == [f"In depth: {TEA}", f"Plain: In depth: {TEA}", TEA]


def test_a_passage_goes_word_for_word_with_both_questions(dpg, server):
    passage = "  Tea {prompt} was\nfirst   drunk in China. "
    dpg("ask", stdin=json.dumps({"prompt": TEA, "context": passage, "system": "Be kind."}))
    derive, demonstrate, answer = server.seen
    assert "China" not in derive.text and len(derive.body["messages"]) == 1
    assert demonstrate.text == f"In depth: {TEA}\n\n{passage}"
    assert answer.text.startswith(f"### Question: In depth: {TEA}\n\n{passage}\n\n### Response")
    assert answer.text.endswith(f"### Question: {TEA}\n\n{passage}")
    assert (
        demonstrate.body["messages"][0]
        == answer.body["messages"][0]
        == {"role": "system", "content": "Be kind."}
    )


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("", "empty"),
        ('### Refined Question: ""', "empty"),
        ("describe green tea benefits.", "copy"),
        (f"Please provide a more comprehensive, easily understandable version: {TEA}", "echo"),
        ("I'm sorry, but I can't help with that.", "refusal"),
        ("What are green tea benefits and " * 20, "loop"),
        (Say("What are the benefits of green", "length"), "cut_off"),
        (Fail(400, "maximum context length exceeded"), "too_long"),
    ],
)
def test_an_unusable_rewrite_falls_back_to_a_plain_answer(dpg, server, reply, reason):
    server.script = lambda seen: reply if seen.step == "derive" else None
    result = dpg.shell(f"dpg derive --json '{TEA}' | dpg ask")
    assert (result.row["fallback"], result.row["response"]) == (reason, f"Plain: {TEA}")
    assert f"1 fell back ({reason} 1)" in result.err
    assert dpg("derive", TEA).out == f"{TEA}\n"


def test_no_guard_uses_any_rewrite(dpg, server):
    server.first(TEA)
    assert dpg("ask", TEA, "--no-guard").out == f"Final: {TEA}\n"


def test_an_example_that_does_not_fit_is_left_out(dpg, server):
    server.script = lambda seen: Fail(400, "context_length_exceeded") if seen.step == "final" else None
    row = dpg("ask", TEA, "--json").row
    assert (row["fallback"], row["response"]) == ("too_long", f"Plain: {TEA}")


def test_a_rows_rewrite_is_reused_unless_the_policy_or_style_differs(dpg, server):
    derived = dpg("derive", TEA, "--json", "--policy", f"other@{server.url}").out
    assert dpg("ask", "--no-cache", stdin=derived).row["policy"] == f"other@{server.url}"
    assert [seen.step for seen in server.seen] == ["derive", "plain", "final"]
    assert dpg("ask", "--policy", server.model, stdin=derived).row["policy"] == server.model
    assert dpg("ask", "--method", "bpo", stdin=derived).row["policy"] == server.model


def test_rewrites_in_the_file_need_no_policy(dpg, server):
    rows = json.dumps({"prompt": TEA, "optimized_prompt": "List the benefits of green tea."})
    row = dpg("ask", "--method", "bpo", "--derived-field", "optimized_prompt", stdin=rows).row
    assert row["response"] == "Plain: List the benefits of green tea." and len(server.seen) == 1


def test_a_failed_derivation_is_not_redone_by_another_model(dpg, server):
    server.first(Fail(400, "no"))
    derived = dpg("derive", TEA, "--json", "--policy", f"other@{server.url}", code=1).out
    assert "error" in dpg("ask", stdin=derived, code=1).row and len(server.seen) == 1


def test_a_template_with_chat_markers_is_a_raw_completion(dpg, server):
    server.first("List the benefits of green tea.")
    template = dpg.write("bpo.txt", '[INST] Improve {"this"}:\n{prompt} [/INST]\n')
    assert dpg("derive", TEA, "--template", template).out == "List the benefits of green tea.\n"
    assert (server.seen[0].path, server.seen[0].text) == (
        "/v1/completions",
        f'[INST] Improve {{"this"}}:\n{TEA} [/INST]',
    )


def test_the_answer_streams_into_a_pipe(remote, server):
    gate = threading.Event()
    server.script = lambda seen: Say("word " * 40 + "end", gate=gate) if seen.step == "final" else None
    with remote.start("ask", TEA) as process:
        assert process.stdout.read(9) == b"word word"
        gate.set()
        assert process.stdout.read() == b" word" * 38 + b" end\n"


def test_a_terminal_shows_the_derived_prompt_the_example_and_the_arriving_answer(dpg, server):
    gate = threading.Event()
    answer = "**Begins** here" + " and on" * 9 + " ends"
    server.script = lambda seen: Say(answer, gate=gate) if seen.step == "final" else None
    terminal = dpg.terminal("ask", TEA, "--show-example")
    terminal.wait_for("Begins here")
    assert "ends" not in terminal.screen
    gate.set()
    assert terminal.finish() == 0
    assert (
        f"Derived prompt: In depth: {TEA}" in terminal.screen and "Example answer: Plain" in terminal.screen
    )
    assert terminal.screen.count("Begins here") == 1 and "Deriving a prompt" in terminal.raw


def test_a_terminal_shows_a_progress_bar(dpg):
    terminal = dpg.terminal("ask", "-i", dpg.prompts(5), "-o", "out.jsonl")
    assert terminal.finish() == 0
    assert "Answering" in terminal.raw and "5/5" in terminal.raw and "5 rows, 0 failed" in terminal.screen


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["hi", "-i", "x"], "not both"),
        ([" "], "the prompt is empty"),
        ([], "standard input is empty"),
        (["-i", "missing.jsonl"], "cannot read missing.jsonl"),
        (["hi", "--method", "finest"], "The methods are: dpg"),
        (["hi", "--responder", ""], "is empty"),
        (["hi", "--responder", "./nowhere"], "not a model's folder"),
        (["hi", "--max-cost", "nan"], "must be a number"),
        (["hi", "-o", "no/out.jsonl"], "there is no folder"),
    ],
)
def test_bad_usage_is_exit_2(dpg, server, args, message):
    assert message in dpg("ask", *args, code=2).err
    assert not server.seen
