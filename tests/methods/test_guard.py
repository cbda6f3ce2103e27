import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpgcli.methods import templates
from dpgcli.methods.extraction import SORTED
from dpgcli.methods.guard.rewrite_checks import rejection_reason, with_material
from dpgcli.methods.in_context import whole_sentences
from tests.support.server import Say

TEA = "Describe green tea benefits"


@pytest.mark.parametrize(
    ("reply", "derived", "reason"),
    [
        ("### Kind: format", None, "format"),
        ("**Kind:** Math\n\nIt needs a sum.", None, "maths"),
        ("code", None, "code"),
        ('### Kind: open\n### Refined Question: "Why is green tea good?"', "Why is green tea good?", None),
        ('### Kind: open\n### Rules: "in one line"', None, "format"),
        (' open\n### Rules: "', None, "format"),
        (' open\n### Rules: "none of the words may repeat"', None, "format"),
        (
            'Kind: open\nRules: None.\nRefined Question: "Why is green tea good?"',
            "Why is green tea good?",
            None,
        ),
        ("Kind: open\r\n\r\nWhy is green tea good?\n### Question: Next?", "Why is green tea good?", None),
        ("Open or not, why is green tea good?", "Open or not, why is green tea good?", None),
    ],
)
def test_the_policy_says_what_kind_of_request_it_has(dpg, server, reply, derived, reason):
    server.first(reply)
    row = dpg("derive", TEA, "--json").row
    assert (row.get("derived_prompt"), row.get("fallback"), len(server.seen)) == (derived, reason, 1)


@pytest.mark.parametrize(
    ("text", "ended"),
    [
        (" maths", True),
        (" open", False),
        (' open\n### Refined Question: "Is "tea"\n', False),
        (' open\n### Refined Question: "Is "tea" good?"\n', True),
    ],
)
def test_a_started_reply_ends_with_its_kind_or_its_rewrite(text, ended):
    assert bool(re.search(SORTED, text)) == ended


def test_the_policy_sees_the_system_message_unless_the_paper_is_followed(dpg, server):
    dpg("derive", TEA, "-s", "Reply in ten words.")
    dpg("derive", TEA, "-s", "Reply in ten words.", "--no-guard")
    assert server.seen[0].text.endswith(f"Reply in ten words.\n\n### Question: {TEA}")
    assert server.seen[1].text == templates.DERIVE.format(prompt=TEA)


@pytest.mark.parametrize(
    ("original", "rewrite", "reason"),
    [
        (TEA, "What are the health benefits of green tea, and how strong is the evidence?", None),
        (TEA, "Green tea has many benefits. It is rich in antioxidants.", "answered"),
        (TEA, "For green tea benefits, consider these:\n- heart\n- mind", "answered"),
        (TEA, "What is the tallest mountain in Africa?", "unrelated"),
        (TEA, "绿茶有哪些好处？", "language"),
        ("Explica las ventajas de dormir bien", "What are the benefits of sleeping well?", "unrelated"),
        (
            "Explica las ventajas de dormir bien",
            "Detalla las principales ventajas de dormir bien cada noche.",
            None,
        ),
        ("绿茶有什么好处", "请从健康角度详细说明绿茶有什么好处。", None),
        ("绿茶有什么好处", "What are the benefits of green tea?", "language"),
        (
            "什么是API？",
            "什么是应用程序编程接口（API），它在软件开发中起什么作用，又有哪些常见的类型和使用场景？",
            None,
        ),
        ("Что такое Kubernetes?", "Что такое Kubernetes, для чего он нужен и как устроен?", None),
        ("Почему небо голубое?", "Какие явления делают небо голубым днём?", None),
    ],
)
def test_rewrites(original, rewrite, reason):
    assert rejection_reason(original, rewrite) == reason


@pytest.mark.parametrize(
    "material",
    [
        "```py\ndef f():\n    return  1\n```",
        "A) a whale\nB) a shark\nC) a trout",
        "The tide rose through the night, and by morning the lower field lay under a foot of water.",
    ],
)
def test_dropped_or_altered_material_is_put_back_word_for_word(material):
    original, rewrite = f"Explain this.\n\n{material}", "Explain this in depth."
    assert with_material(original, rewrite) == f"{rewrite}\n\n{material}"
    assert with_material(original, f"{rewrite}\n{material.replace('e', 'a')}").endswith(material)
    assert with_material(original, f"{rewrite}\n{material}") == f"{rewrite}\n{material}"


@pytest.mark.parametrize("literal", ["{{customer_name}}", "{name}", "https://example.com/a?b=1"])
def test_a_dropped_placeholder_or_link_is_put_back(literal):
    assert with_material(f"Greet {literal}.", "Greet them warmly.") == f"Greet them warmly.\n\n{literal}"


TEXT = st.lists(st.sampled_from(["tea ", "```", "\n", ": ", '"', "A) ", "- ", "茶", "?", "1. "])).map("".join)


@given(TEXT, TEXT)
def test_material_comes_only_from_the_prompt(original, rewrite):
    rejection_reason(original, rewrite)
    repaired = with_material(original, rewrite)
    assert repaired.startswith(rewrite) and all(
        line in original for line in repaired[len(rewrite) :].split("\n")
    )


def test_the_command_answers_a_constrained_prompt_exactly_as_a_plain_call_would(dpg, server):
    prompt = "Capital of Peru? One word."
    server.first("### Kind: format")
    assert dpg("ask", prompt, "--json").row["fallback"] == "format"
    assert dpg("ask", prompt, "--method", "original").out == f"Plain: {prompt}\n" and len(server.seen) == 2
    assert dpg("ask", prompt, "--no-guard").out == f"Final: {prompt}\n"


def test_the_example_is_given_the_prompts_options(dpg, server):
    server.first("Which of these animals is a mammal, and why?")
    dpg("ask", "Which is a mammal?\nA) a whale\nB) a shark")
    assert server.seen[1].text.endswith("and why?\n\nA) a whale\nB) a shark")


def test_several_shots_are_different_examples(dpg, server):
    rewrites = [f"What are green tea benefits for {whom}?" for whom in ("me", "you", "you", "them")]
    server.script = lambda seen: rewrites.pop(0) if seen.step == "derive" else None
    row = dpg("ask", TEA, "--shots", 4, "--json").row
    assert len(row["more_examples"]) == 2 and server.seen[-1].text.count("### Response:") == 3
    assert [seen.body["temperature"] for seen in server.seen] == [0, 1, 1, 1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("example", "reason"),
    [
        (Say("Green tea " * 50, "length"), "looping_example"),
        ("I'm sorry, but I can't help with that.", "refused_example"),
        ("As an AI, I drink no tea, but it is healthy.", None),
        ("| yes | no |\n" * 50, None),
    ],
)
def test_a_broken_example_is_not_shown(dpg, server, example, reason):
    server.first(None, example)
    row = dpg("ask", TEA, "--json").row
    assert (row.get("fallback"), row["response"]) == (reason, f"{'Plain' if reason else 'Final'}: {TEA}")
    assert dpg("ask", TEA, "--no-guard").out == f"Final: {TEA}\n"


def test_a_capped_example_ends_at_a_sentence(dpg, server):
    server.first(None, Say("It is good. It helps.\n\n1. It als", "length"))
    row = dpg("ask", TEA, "--example-tokens", 12, "--json").row
    assert row["derived_response"] == "It is good. It helps."
    assert [seen.body["max_tokens"] for seen in server.seen] == [1024, 12, 1024]


@pytest.mark.parametrize(
    ("text", "kept"), [("好。很", "好。"), ("- a\n- b", "- a"), ("pi is 3.14 or", "pi is 3.14 or")]
)
def test_whole_sentences(text, kept):
    assert whole_sentences(text) == kept


def test_asking_an_answer_file_again_does_not_use_a_rejected_rewrite(dpg, server):
    server.first(Say("What are the benefits of green", "length"))
    assert dpg("ask", stdin=dpg("ask", TEA, "--json").out).row["fallback"] == "cut_off"


def test_a_failed_second_shot_keeps_the_first_example(dpg, server):
    second = "What are green tea benefits for you?"
    server.script = lambda seen: second if seen.body["temperature"] else "" if seen.text == second else None
    assert dpg("ask", TEA, "--shots", 2, "--retries", 0).out == f"Final: {TEA}\n"


@pytest.mark.parametrize("name", ["SmolLM2-360M-Instruct", "smollm2:135m"])
def test_the_smallest_models_are_not_asked_for_the_kind_of_request(dpg, server, name):
    row = dpg("ask", "Describe green tea", "--json", "-m", f"{name}@{server.url}").row
    assert "### Kind" not in server.seen[0].text and "fallback" not in row
