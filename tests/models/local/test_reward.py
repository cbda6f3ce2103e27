"""Each family of reward model, on a tiny model of its architecture."""

import pytest
import torch
from transformers import AutoModelForSequenceClassification

from dpgcli.models.local.reward import RewardModel
from tests.support import tiny

PAIRS = [
    ("Why?", " Because. "),
    ("A much longer question than that?", "Yes, and a longer answer"),
    ("?", "!"),
]


def reward(family, tokenizer, **settings):
    network = tiny.network(family, head=AutoModelForSequenceClassification, num_labels=1, **settings)
    return RewardModel(network, tokenizer, None, None), network


def check(model, network, expected_inputs):
    alone = [
        network(**{name: torch.tensor([ids]) for name, ids in inputs.items()}).logits.item()
        for inputs in expected_inputs
    ]
    assert [model.encode(*pair) for pair in PAIRS] == expected_inputs
    assert model.scores(expected_inputs) == pytest.approx(alone, abs=1e-4)


def test_the_papers_gpt2():
    tokenizer = tiny.tokenizer(None)
    model, network = reward("gpt2", tokenizer, max_position_embeddings=128)
    texts = [(f"\n\nHuman: {prompt} \n\nAssistant:", response.strip()) for prompt, response in PAIRS]
    check(model, network, [{"input_ids": tokenizer(*pair)["input_ids"]} for pair in texts])
    cut = model.encode("q" * 500, "r" * 500)["input_ids"]
    assert len(cut) == 128 and "q \n\nAssistant:r" in tokenizer.decode(cut)


@pytest.mark.parametrize("pad", [tiny.START, None])
def test_a_chat_template_model(pad):
    tokenizer = tiny.tokenizer()
    model, network = reward("qwen3", tokenizer, pad_token_id=pad)
    texts = [
        f"<s><|start|>user\n{prompt}<|end|><|start|>assistant\n{response}<|end|>"
        for prompt, response in PAIRS
    ]
    check(model, network, [{"input_ids": tokenizer.encode(text, add_special_tokens=False)} for text in texts])


def test_a_pair_classifier():
    tokenizer = tiny.tokenizer(None, model_input_names=["input_ids", "token_type_ids"])
    model, network = reward("bert", tokenizer)
    check(model, network, [dict(tokenizer(*pair)) for pair in PAIRS])


def test_a_reward_model_judges_through_the_command(dpg, tmp_path, tiny_llama):
    model, network = reward("gpt2", tiny.tokenizer(None))
    network.save_pretrained(tmp_path / "rm")
    tiny.tokenizer(None).save_pretrained(tmp_path / "rm")
    a, b = (dpg.write(f"{n}.jsonl", [{"prompt": p, "response": r + n} for p, r in PAIRS]) for n in "ab")
    result = dpg("judge", a, b, "--judge", "reward:rm")
    for row in result.rows:
        scores = model.scores([model.encode(row["prompt"], row[side]["response"]) for side in "ab"])
        assert list(row["rewards"].values()) == pytest.approx(scores, abs=1e-4)
        assert row["winner"] == "ab"[scores[1] > scores[0]]
    assert "Mean reward" in dpg("report", stdin=result.out).out
    assert "not this kind of model" in dpg("judge", a, b, "--judge", f"reward:{tiny_llama}", code=2).err
