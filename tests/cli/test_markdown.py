"""An answer on a terminal is styled, and its text stays as it is."""

import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from dpgcli.cli.ui.markdown import Tail, rendered

PIECES = [
    *"*_`#|-+=<>[]()\\~^/&!:. \t\n",
    *("**", "```", "\n\n", "\n1. ", "\n1989. ", "\n- ", "\n> ", "\n## ", "\n|---|---|\n", "\n| ", "    "),
    *("a", "word", "2", "34", "é", "漢字", "&amp;", "<b>", "[x](y)", "[1]: z", "![x](y)", "x" * 50),
]
texts = st.lists(st.sampled_from(PIECES), max_size=60).map("".join)


def shown(renderable, width=80, **options):
    console = Console(file=io.StringIO(), width=width, height=10, **options)
    console.print(renderable)
    return console.file.getvalue()


def visible(text):
    return "".join(text.split())


@given(texts, st.integers(10, 100))
def test_every_character_stays_in_order_except_paired_markup(text, width):
    before, after = visible(text), visible(shown(rendered(text), width))
    assert re.sub("[*`#]", "", after) == re.sub("[*`#]", "", before)
    rest = iter(before)
    assert all(character in rest for character in after)
    assert (before.count("*") - after.count("*")) % 4 == (before.count("`") - after.count("`")) % 2 == 0


@given(
    st.lists(
        st.tuples(st.sampled_from(["*", "**", "_", "__", "#", "|", "~~", "^"]), st.booleans()), max_size=9
    )
)
def test_an_operator_between_operands_always_stays(operators):
    text = "x" + "".join(
        f" {sign} {n}" if spaced else f"{sign}{n}" for n, (sign, spaced) in enumerate(operators)
    )
    assert visible(shown(rendered(text))) == visible(text)


@pytest.mark.parametrize(
    "text",
    [
        "2*3*4 = 24",
        "1969. Moon landing\n1989. Berlin Wall",
        'if __name__ == "__main__":',
        "f(**a, **b) and def g(*args, **kwargs)",
        "x **2 + y** 2",
        "cp *a* dir/**/*.py",
        "# a comment\nx = 1",
        "#### 72",
        "```python\n# **kept** `all`\n\n## too\n```",
        "| a | b |\n|---|---|\n| 1 | 2 | 3 |",
    ],
)
def test_text_that_only_looks_like_markup_is_kept(text):
    assert visible(shown(rendered(text))) == visible(text)


def test_plain_markup_becomes_style():
    text = "## Title\nSome **bold words**, and `code`.\n\n| op | meaning |\n|---|---|\n| `a|b` | bitwise or |"
    assert shown(rendered(text)).splitlines() == [
        "Title",
        "Some bold words, and code.",
        "",
        "| op  | meaning    |",
        "|---  |---         |",
        "| a|b | bitwise or |",
    ]
    assert "\x1b[1mbold words" in shown(rendered(text), force_terminal=True)


def test_an_arriving_answer_shows_its_last_lines():
    assert shown(Tail("\n".join(map(str, range(100))))).split() == [str(n) for n in range(93, 100)]
