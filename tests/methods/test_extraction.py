import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpgcli.methods.extraction import QUOTE_CLOSED, extract_rewrite
from dpgcli.text import fill

REWRITE = 'What does "green tea" do for health?\n\nCover the heart, and the mind.'


@pytest.mark.parametrize(
    "wrapped",
    [
        "{}",
        '### Refined Question: "{}"',
        "**Refined question:**\n\n{}",
        "## Revised Question\n{}",
        "Here is a refined question:\n\n{}",
        "Sure! Here's a more comprehensive version of your question:\n\n“{}”",
        "Certainly!\n\n### Question: {}",
        "{}\n\n### Answer:\nIt is good for you.",
        "{}\n\n---\n\n**Answer:** It is good for you.",
        '"{}"\n\nGreen tea is good for you.',
        "{}\n\nThis refined question allows a broader answer.",
        "Original question: Describe tea\n\nRefined question: {}",
        "```text\n{}\n```",
    ],
)
def test_only_the_rewrite_is_kept_with_all_its_paragraphs(wrapped):
    assert extract_rewrite(wrapped.format(REWRITE), "Describe tea") == REWRITE


@pytest.mark.parametrize("ending", ['"', '"\n\nIt is good.', "\n\n### Answer:", ""])
def test_a_started_reply_ends_at_its_quotation_mark(ending):
    assert extract_rewrite(REWRITE + ending, "Describe tea", opened=True) == REWRITE
    assert bool(re.search(QUOTE_CLOSED, REWRITE + ending)) == ("\n" in ending)


@pytest.mark.parametrize(
    ("original", "rewrite"),
    [
        ("Compare tea and coffee", '"Tea" or "coffee"'),
        ("Grade it.\nAnswer: 4", "Is this right?\nAnswer: 4"),
        ("Fix my list", "Here is my shopping list: eggs, tea. How can it be improved?"),
        ("Question: why?", "Question: why is that so?"),
    ],
)
def test_what_belongs_to_the_rewrite_stays(original, rewrite):
    assert extract_rewrite(rewrite, original) == rewrite


PARTS = [
    '"',
    "**",
    "\n",
    "### ",
    "Refined Question:",
    "Answer:",
    "Here is ",
    "tea",
    " ",
    "```",
    "“",
    "'",
    "---",
]


@given(st.lists(st.sampled_from(PARTS)).map("".join), st.booleans())
def test_cleaning_only_removes(reply, opened):
    assert extract_rewrite(reply, "Describe tea", opened) in reply


@given(st.text("{}ab"), st.text("{}ab"))
def test_templates_are_filled_in_one_pass(a, b):
    assert fill("{a}|{b}|{c}", a=a, b=b) == f"{a}|{b}|{{c}}"
