"""Local models, through the command."""

import asyncio
import json

import pytest
import torch

from dpgcli import AsyncClient
from dpgcli.models.base import Request, Sampling
from tests.support import tiny

PLAIN = ("ask", "--method", "original", "--max-tokens", 12)


def test_a_prompt_past_the_context_fails_its_row_alone(dpg, tmp_path):
    model = tiny.save(tmp_path / "gpt2", "gpt2", chat_template=None, max_position_embeddings=64)
    rows = dpg(
        *PLAIN, "-i", dpg.write("q.txt", f"{'x' * 99}\nhi\n{'y' * 55}"), "--responder", model, code=1
    ).rows
    assert "the model reads 64" in rows[0]["error"]
    assert [row["calls"][0]["output_tokens"] for row in rows[1:]] == [12, 6]


def test_an_adapter_retrained_in_place_is_not_replayed(dpg, tiny_llama, tmp_path):
    rows = []
    for seed in (1, 2):
        adapter = tiny.save_adapter(tmp_path / "adapter", tiny_llama, seed)
        rows.append(dpg(*PLAIN, "hi", "--json", "--responder", adapter).row)
    assert rows[0]["response"] != rows[1]["response"] and not rows[1]["calls"][0]["cached"]


def test_an_adapter_on_the_wrong_base_names_the_remedy(dpg, tiny_llama, tmp_path):
    config = tiny.save_adapter(tmp_path / "adapter", tiny_llama) / "adapter_config.json"
    other = tiny.save(tmp_path / "other", num_hidden_layers=1)
    config.write_text(json.dumps(json.loads(config.read_text()) | {"base_model_name_or_path": str(other)}))
    assert "Set base_model_name_or_path" in dpg(*PLAIN, "hi", "--responder", config.parent, code=2).err


def test_an_unknown_model_is_exit_2(dpg):
    assert "Check the name" in dpg("ask", "hi", "--responder", "nobody/nothing", code=2).err


def test_a_real_model_rewrites_answers_twice_and_chooses(downloads):
    model = "HuggingFaceTB/SmolLM2-360M-Instruct"
    row = downloads("ask", "Describe green tea benefits", "-m", model, "--json", "--max-tokens", 48).row
    assert sorted(call["step"] for call in row["calls"]) == ["derive", "draft", "guided"]
    assert "fallback" not in row and "green tea" in row["derived_prompt"].lower()
    assert "tea" in row["response"].lower() and "###" not in row["response"]


def test_the_default_model_is_named(downloads):
    assert "SmolLM3-3B" in downloads("ask", "Describe green tea benefits", "--dry-run").err


def test_a_local_model_chooses_unless_an_example_is_asked_for(dpg, tiny_llama):
    prompts = dpg.write("q.jsonl", [{"prompt": "Describe tea", "derived_prompt": "Describe tea in depth"}])

    def steps(*options):
        result = dpg("ask", "-q", "-i", prompts, "-m", tiny_llama, "--max-tokens", 8, *options)
        assert not result.err
        return sorted(call["step"] for call in result.row["calls"])

    assert steps() == ["draft", "guided"]
    assert steps("--no-guard") == steps("--example-as", "turns") == ["answer", "demonstrate"]


def test_the_prompt_is_not_recorded_as_its_own_rewrite(dpg, tiny_llama):
    prompts = dpg.write("q.jsonl", [{"prompt": "Describe tea", "derived_prompt": "Describe tea"}])
    row = dpg("ask", "-i", prompts, "-m", tiny_llama, "--max-tokens", 8).row
    assert sorted(call["step"] for call in row["calls"]) == ["draft", "guided"]
    assert "derived_prompt" not in row and "fallback" not in row


def reply_to_hi(model, **options):
    async def complete():
        async with AsyncClient(str(model), cache=False) as client:
            request = Request([{"role": "user", "content": "hi"}], Sampling(14), **options)
            return await client.roles().responder().complete(request)

    return asyncio.run(complete())


def test_a_stop_text_of_several_tokens_ends_the_reply(tiny_llama):
    whole = reply_to_hi(tiny_llama, opening_bias={"z": 100}).text
    stop = whole[5:8]  # the last two of the seven biased letters, and the character after them
    reply = reply_to_hi(tiny_llama, opening_bias={"z": 100}, params={"stop": ["y", stop]})
    assert (reply.text, reply.finish_reason) == ("zzzzz", "stop") and reply.output_tokens < 14


def test_a_bias_decides_only_the_opening_tokens(tiny_llama):
    biased = reply_to_hi(tiny_llama, opening_bias={"z": 100}).text
    opening = "z" * 7
    assert (
        biased == opening + reply_to_hi(tiny_llama, start=opening).text[: len(biased) - 7]
        and biased != "z" * 14
    )


def test_an_answer_that_loops_is_stopped_unless_the_prompt_asks_for_its_words(dpg, tmp_path):
    model, network = tmp_path / "model", tiny.network(tie_word_embeddings=False)
    letter, space = tiny.tokenizer().encode("z ", add_special_tokens=False)
    with torch.no_grad():  # whatever it is asked, it says "z z z"
        for weight in network.parameters():
            weight.fill_(weight.ndim == 1)
        network.model.embed_tokens.weight[:, 0] = 1
        network.model.embed_tokens.weight[letter, 0] = -1
        network.lm_head.weight[letter, 0], network.lm_head.weight[space, 0] = 1, -1
    network.save_pretrained(model)
    tiny.tokenizer().save_pretrained(model)
    prompts = dpg.write("q.txt", "Describe tea\nWrite z many times")
    rows = dpg("ask", "-i", prompts, "--method", "original", "-m", model, "--max-tokens", 200).rows
    assert [row["calls"][0]["finish_reason"] for row in rows] == ["loop", "length"]
    assert rows[0]["cut_off"] and len(rows[0]["response"]) < 150


def test_int8_replies_are_stored_apart(dpg, tiny_llama):
    args = (*PLAIN, "hi", "--json", "--responder", tiny_llama)
    assert dpg(*args, DPG_DTYPE="int8").row["calls"][0]["sent"]["precision"] == "int8"
    (call,) = dpg(*args).row["calls"]
    assert not call["cached"] and "precision" not in call["sent"]


@pytest.mark.parametrize(("engine", "said"), [("padded", "DPG_ENGINE=paged"), ("pagd", "paged or padded")])
def test_int8_does_not_ignore_the_engine_that_is_asked_for(dpg, tiny_llama, engine, said):
    assert said in dpg(*PLAIN, "hi", "-m", tiny_llama, code=2, DPG_DTYPE="int8", DPG_ENGINE=engine).err
