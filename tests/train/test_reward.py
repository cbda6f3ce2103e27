"""What an answer earns, and which proposals count as copies."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpgcli.judge.base import ScoringJudge
from dpgcli.records import Answer, Prompt
from dpgcli.train.instruction.proposer import rejection_reason
from dpgcli.train.length_control import shorten
from dpgcli.train.reward import Reward, reward_name

PLAIN = "Tea is a drink. It is made from leaves."


class Scorer(ScoringJudge):
    name = "scorer"

    def __init__(self, function):
        self.function = function

    async def score(self, prompts, responses, trace):
        return list(map(self.function, responses))


def gain(function, text, plain=PLAIN, length_control=True, **fields):
    prompt = Prompt("1", "Describe tea")
    answers = [Answer(prompt=prompt, response=text, **fields)], [Answer(prompt=prompt, response=plain)]
    (score,) = asyncio.run(Reward(Scorer(function), length_control).score(*answers))
    return score.value - score.plain


def is_polite(text):
    return float(text.startswith("Hello") and text.endswith("Bye."))


def test_a_longer_answer_keeps_only_the_lead_that_does_not_come_from_length():
    longer = "Hello. Tea is a drink. People brew it from leaves. Some add milk to it. Bye."
    assert gain(len, longer) == 0 < gain(len, longer, length_control=False)
    assert gain(is_polite, longer) == 1 and gain(len, "Tea.") < 0


def test_looping_and_being_cut_off_earn_nothing():
    long_plain = " ".join(f"Fact {number} holds." for number in range(60))
    assert gain(is_polite, f"Hello. {'Tea is good for you. ' * 12}Bye.", long_plain) == 0
    assert gain(is_polite, "Hello. Bye.", cut_off=True) == 0 < gain(is_polite, "Hello. Bye.")


@given(st.text("ab .!\n\u3002"), st.text("ab .\n").filter(str.strip))
def test_a_shortened_answer_is_never_the_longer_one(text, like):
    short = shorten(text, like)
    assert len(short) <= len(like) and len(short.split()) <= len(like.split())


@pytest.mark.parametrize(
    ("text", "is_copy"),
    [
        ("Be kind if the parcel never came to my door.", True),
        ("For 'Reset my password', give the link.", True),
        ("Mention order 8812345.", True),
        ("Write to jo@home.example.", True),
        ("Refunds take five working days to arrive.", True),
        ("Apologise if a parcel never came, and offer help@shop.example.", False),
    ],
)
def test_what_counts_as_copying_a_row(text, is_copy):
    rows = [
        Prompt("1", "Sadly the parcel never came to my door. Order 8812345, jo@home.example"),
        Prompt("2", "Reset my password", reference="Our refunds take five working days to arrive"),
    ]
    assert (rejection_reason(text, "Answer.", rows) == "it copies a training row") == is_copy


def test_a_bare_name_is_a_reward_model_only_if_it_is_a_classifier(tmp_path):
    for kind, prefix in (("ForSequenceClassification", "reward:"), ("ForCausalLM", "")):
        (tmp_path / "config.json").write_text(json.dumps({"architectures": [f"Llama{kind}"]}))
        assert reward_name(str(tmp_path)) == f"{prefix}{tmp_path}"
    assert reward_name("gpt-4o") == "gpt-4o"
