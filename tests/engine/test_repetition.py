import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpgcli.engine.repetition import RepetitionPenalty
from dpgcli.text import looping_phrase


def penalised(text):
    """The penalties after `text`, in which a bar divides the tokens."""
    pieces = text.split("|")
    return {pieces[token]: cost for token, cost in RepetitionPenalty(pieces.__getitem__)(ids(pieces)).items()}


def ids(pieces):
    return [pieces.index(piece) for piece in pieces]


def test_a_repeat_costs_more_the_longer_it_runs():
    said = " tea| is| very| good|.| Yes|,"
    assert penalised(f"{said}| tea") == {}
    assert 0 < penalised(f"{said}| tea| is")[" very"] < penalised(f"{said}| tea| is| very")[" good"]


def test_a_token_is_a_word_where_there_are_no_spaces():
    assert list(penalised("绿茶|很|好|。|绿茶|很")) == ["好"]


@pytest.mark.parametrize(
    "text",
    [
        " by| the| Sch|röd|inger|.| by| the| Sch",
        "```|\n| for| x| in| y|\n| for| x| in",
        " in| the| 19|.| in| the",
        " người| ở| Vi|ệt|.| người| ở| Vi",
        " यह| एक| कि|ताब|।| यह| एक| कि",
        " ეს| არის| წი|გნი|.| ეს| არის| წი",
    ],
)
def test_the_rest_of_a_word_a_number_and_code_are_free(text):
    assert penalised(text) == {}


@given(st.lists(st.sampled_from([" a", " b", "c", ".", "茶"]), min_size=1, max_size=30))
def test_only_a_token_that_followed_the_last_two_is_penalised_however_the_tokens_arrive(pieces):
    tokens, stepwise = ids(pieces), RepetitionPenalty(pieces.__getitem__)
    last = [stepwise(tokens[: count + 1]) for count in range(len(tokens))][-1]
    assert last == RepetitionPenalty(pieces.__getitem__)(tokens)
    assert set(last) <= {tokens[at] for at in range(2, len(tokens)) if tokens[at - 2 : at] == tokens[-2:]}


@pytest.mark.parametrize(
    ("text", "loops"),
    [
        ("Intro. " + "It is good for you. " * 13, True),
        ("".join(f"{n}. The Chat Circle\n" for n in range(25)), True),
        ("绿茶对身体很好，" * 15, True),
        ("It is good for you. " * 5, False),
        ("".join(f'{{"id": {n}, "ok": true}}\n' for n in range(50)), False),
        ("0, " * 200, False),
        (" ".join(f"word{n}" for n in range(50)) * 2, False),
    ],
)
def test_loops(text, loops):
    assert bool(looping_phrase(text)) == loops
