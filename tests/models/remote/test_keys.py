"""A key or a prompt goes only to its own provider."""

import sys

import pytest

from tests.support.server import Fail, Server

ASK = ("ask", "hi", "--method", "original", "--retries", 0)


@pytest.mark.parametrize(
    ("model", "prefix"),
    [
        ("perplexity/sonar", "PERPLEXITY"),
        ("litellm_proxy/m", "LITELLM_PROXY"),
        ("deepseek/deepseek-chat", "DEEPSEEK"),
    ],
)
def test_a_missing_key_stops_the_run_and_names_its_variable(dpg, server, model, prefix):
    address = {f"{prefix}_API_BASE": server.url}
    assert f"{prefix}_API_KEY" in dpg(*ASK, "--responder", model, code=2, **address).err and not server.seen
    dpg(
        *ASK,
        "--responder",
        model,
        **address,
        **{f"{prefix}_API_KEY": "its-own-key"},
        OPENAI_ORGANIZATION="org-mine",
    )
    assert server.seen[0].headers["authorization"] == "Bearer its-own-key" and "org-mine" not in str(
        server.seen
    )


def test_a_provider_with_no_address_does_not_get_openais(dpg, server):
    assert "LM_STUDIO_API_BASE" in dpg(*ASK, "--responder", "lm_studio/m", code=2).err and not server.seen


def test_a_redirect_is_followed_only_within_its_origin(remote, server):
    other = Server()
    server.script = lambda seen: Fail(307, headers={"Location": f"{other.root}{seen.path}"})
    error = remote(*ASK, code=1).err
    other.close()
    assert f"redirects to {other.root}" in error and not other.seen
    server.first(Fail(307, headers={"Location": f"/moved{server.seen[0].path}"}))
    assert remote(*ASK).out == "Plain: hi\n"


SWEEP = """
import asyncio, contextlib, httpx, httpx2
sent = []
def record(self, request, **_):
    sent.append((name, str(request.url), str(list(request.headers.values()))))
    raise OSError
async def record_async(*args, **_):
    record(*args)
for library in (httpx, httpx2):  # under dpg's guard, in place of the network
    library.Client.send, library.AsyncClient.send = record, record_async
from dpgcli import AsyncClient, DpgError
from dpgcli.models import catalog
LOG_IN_ELSEWHERE = "bedrock vertex sagemaker azure copilot chatgpt oci databricks gdc aws".split()
LEFT_OUT = [*LOG_IN_ELSEWHERE, "openai", "anthropic"]
async def main():
    global name
    for name in sorted(catalog.providers()):
        if name.isidentifier() and not any(word in name for word in LEFT_OUT):
            with contextlib.suppress(DpgError):
                async with AsyncClient(f"{name}/some-model", retries=0, timeout=5, cache=False) as client:
                    await client.ask("hi", "original")
asyncio.run(main())
leaks = [one for one in sent if any(mark in str(one) for mark in ("0123456789", "openai.com", "canary"))]
print(len(sent), leaks)
"""


def test_no_provider_is_sent_anothers_key_or_prompt(dpg):
    dpg.write("sweep.py", SWEEP)
    count, leaks = dpg.shell(
        f"{sys.executable} sweep.py", OPENAI_BASE_URL="http://127.0.0.1:9/canary"
    ).out.split(" ", 1)
    assert int(count) > 10 and leaks == "[]\n"


def test_params_and_headers_go_to_their_role_and_only_params_are_in_the_cache_key(dpg, server):
    args = ("ask", "Describe tea", "--policy", f"p@{server.url}", "--param", "policy:top_k=5")
    dpg(*args, "--param", "user=me", "--header", "responder:X-Token: secret-one")
    sent = [(seen.body.get("top_k"), seen.body["user"], seen.headers.get("x-token")) for seen in server.seen]
    assert sent == [(5, "me", None), *[(None, "me", "secret-one")] * 2]
    again = dpg(*args, "--param", "user=me", "--header", "responder:X-Token: secret-two", "--json")
    assert len(server.seen) == 3 and "secret" not in again.out
    dpg(*args, "--param", "user=you")
    assert len(server.seen) == 6


def test_a_header_with_no_role_is_not_sent_to_two_providers(dpg, server):
    args = ("ask", "Describe tea", "--policy", "anthropic/claude-haiku-4-5", "--header", "X-Token: secret")
    assert "Aim it at one" in dpg(*args, code=2).err and not server.seen
