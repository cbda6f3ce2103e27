import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpgcli.errors import InputError
from dpgcli.models import catalog
from dpgcli.models.names import parse
from dpgcli.models.prices import Tokens, listed_price


@pytest.fixture(autouse=True, scope="module")
def no_base_url():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("OPENAI_BASE_URL", raising=False)
        patch.delenv("OPENAI_API_BASE", raising=False)
        yield


@pytest.mark.parametrize(
    ("name", "kind", "model"),
    [
        ("gpt-4o", "openai", "gpt-4o"),
        ("gpt-99", "openai", "gpt-99"),
        ("openai/gpt-oss-20b", "openai", "gpt-oss-20b"),
        ("hf:openai/gpt-oss-20b", "local", "openai/gpt-oss-20b"),
        ("claude-haiku-4-5", "litellm", "claude-haiku-4-5"),
        ("ollama_chat/llama3", "litellm", "ollama_chat/llama3"),
        ("vertex_ai/claude@2025", "litellm", "vertex_ai/claude@2025"),
        ("org/m@v2@http://localhost:8000/v1/", "server", "org/m@v2"),
        ("meta-llama/Meta-Llama-3-8B-Instruct", "local", "meta-llama/Meta-Llama-3-8B-Instruct"),
        ("Qwen/Qwen2-7B-Instruct", "local", "Qwen/Qwen2-7B-Instruct"),
        ("gpt2", "local", "gpt2"),
    ],
)
def test_names(name, kind, model):
    spec = parse(name, "policy")
    assert (spec.kind, spec.model) == (kind, model)


@pytest.mark.parametrize("name", ["m@http://me:hunter2@localhost/v1", "m@http://localhost/v1?key=hunter2"])
def test_a_secret_in_a_url_is_refused_and_not_repeated(name):
    with pytest.raises(InputError, match="DPG_JUDGE_KEY") as error:
        parse(name, "judge")
    assert "hunter2" not in str(error.value)


def test_every_litellm_chat_provider_is_known():
    script = "import litellm; print(*(provider.value for provider in litellm.provider_list))"
    env = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION"}
    listed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split()
    assert {"anthropic", "gemini", "bedrock"} <= set(listed)
    unknown = set(listed) - catalog.providers()
    assert len(unknown) < 0.1 * len(listed), unknown  # prompt stores, speech and OCR


def test_a_long_input_pays_the_higher_tier():
    known = {"input_cost_per_token": 1, "output_cost_per_token": 10}
    price = listed_price(
        "m", known | {f"{name}_above_2k_tokens": 2 * value for name, value in known.items()}, {}
    )
    assert (price.cost(Tokens(2000, 1)), price.cost(Tokens(2001, 1))) == (2010, 4022)


@given(
    st.lists(st.sampled_from(["@", "http://", "hf:", "/", "openai", "[", ":", "9", "~", ".", "\0", " ", "é"]))
)
def test_any_name_is_parsed_or_refused(parts):
    try:
        assert parse("".join(parts), "responder").kind in ("local", "openai", "server", "litellm")
    except InputError as error:
        assert str(error)
