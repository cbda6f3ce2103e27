"""Local models, through the command."""

import json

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


def test_the_default_model_rewrites_and_answers(downloads):
    result = downloads("ask", "Describe green tea benefits", "--json", "--max-tokens", 48)
    row = result.row
    assert "SmolLM2-360M-Instruct" in result.err and "fallback" not in row
    assert "green tea" in row["derived_prompt"].lower() and row["derived_prompt"].endswith("?")
    assert "tea" in row["response"].lower() and "###" not in row["response"]


def test_int8_replies_are_stored_apart(dpg, tiny_llama):
    args = (*PLAIN, "hi", "--json", "--responder", tiny_llama)
    assert dpg(*args, DPG_DTYPE="int8").row["calls"][0]["sent"]["precision"] == "int8"
    (call,) = dpg(*args).row["calls"]
    assert not call["cached"] and "precision" not in call["sent"]
