import pytest
from dpgcli.methods.guard.prompts import reason_to_skip
from hypothesis import given
from hypothesis import strategies as st

from dpgcli.methods.guard.rewrites import rejection_reason, with_material
from dpgcli.methods.in_context import whole_sentences
from tests.support.server import Say

TEA = "Describe green tea benefits"


@pytest.mark.parametrize(
    ("prompt", "reason"),
    [
        ("Capital of Peru? One word.", "format"),
        ("List the planets. JSON only.", "format"),
        ("Describe rain with no commas", "format"),
        ("Give exactly three bullets on sleep", "format"),
        ("Describe rain, and finish the description with: that is all", "format"),
        ("Is rain wet? Just say so.", "format"),
        ("Describe rain in this format\nname - cause", "format"),
        ("Describe rain. Sign your name at the end of your reply.", "format"),
        ("How did the war end?", None),
        ("Describe la lluvia en tres palabras", "format"),
        ("用一句话介绍绿茶", "format"),
        ("What is 17 * 23?", "maths"),
        ("Ann has 3 pens and buys 12. How many has she now?", "maths"),
        ("小明有3个苹果，又买了12个，一共多少个？", "maths"),
        ("Write a function that reverses a list", "code"),
        ("Why does this fail?\n```\nx = y\n```", "code"),
        (TEA, None),
        ("What changed in Europe between 1914 and 1945?", None),
        ("Pourquoi le ciel est-il bleu ?", None),
        ("ฝนตกเพราะอะไร", None),
    ],
)
def test_prompts_that_are_answered_plainly(prompt, reason):
    assert reason_to_skip(prompt) == reason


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
    assert dpg("ask", prompt, "--json").row["fallback"] == "format"
    assert dpg("ask", prompt, "--method", "original").out == f"Plain: {prompt}\n" and len(server.seen) == 1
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
