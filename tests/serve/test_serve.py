"""`dpg serve`, through the real OpenAI SDK."""

import json
import signal
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.support.server import HANG, Fail, Say

TEA = [{"role": "user", "content": "Describe tea"}]
TOOLS = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
CALLS = [
    {"id": f"c{n}", "type": "function", "function": {"name": "find", "arguments": f'{{"id": {n}}}'}}
    for n in (1, 2)
]


def create(client, messages=TEA, **fields):
    return client.chat.completions.with_raw_response.create(
        **{"model": "any", "messages": messages, **fields}
    )


def post(client, body, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        return urllib.request.urlopen(
            urllib.request.Request(f"{client.base_url}chat/completions", data, headers)
        ).status
    except urllib.error.HTTPError as error:
        assert json.load(error)["error"]["message"]
        return error.code


def test_a_request_gets_the_methods_answer_with_the_usage_of_all_calls(serve, server, dpg):
    client = serve("--method", "dpg,original", "--log", "log.jsonl")
    raw = create(client, max_tokens=77)
    reply = raw.parse()
    assert (reply.choices[0].message.content, raw.headers["x-dpg-method"]) == ("Final: Describe tea", "dpg")
    assert (
        reply.usage.prompt_tokens == sum(len(seen.text) // 4 + 1 for seen in server.seen)
        and reply.model == "toy"
    )
    assert server.seen[-1].body["max_tokens"] == 77 and "temperature" not in server.seen[-1].body
    assert create(client, model="original").parse().choices[0].message.content == "Plain: Describe tea"
    assert create(client, extra_headers={"X-Dpg-Method": "original"}).headers["x-dpg-method"] == "original"
    assert post(client, {"model": "bpo", "messages": TEA}) == 400
    assert [model.id for model in client.models.list()] == ["toy", "dpg", "original"]
    assert len(server.seen) == 5 and not (dpg.folder / "cache").exists()
    server.script = lambda seen: "[[C]]" if "[User Question]" in seen.text else None
    verdicts = dpg.shell("dpg ask -i log.jsonl --method detailed | dpg judge log.jsonl -").rows
    assert len(verdicts) == 3 and dpg("report", "log.jsonl").out


def test_the_answer_really_streams_after_keep_alives(serve, server):
    gate = threading.Event()

    def script(seen):
        time.sleep(2.2 if seen.step == "derive" else 0)
        return Say("word " * 20 + "end", "length", gate=gate) if seen.step == "final" else None

    server.script = script
    options = {"model": "any", "messages": TEA, "stream": True, "stream_options": {"include_usage": True}}
    lines = []
    with serve().chat.completions.with_streaming_response.create(**options) as response:
        for line in filter(None, response.iter_lines()):
            lines.append(line)
            if "wor" in line:
                gate.set()
    chunks = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    assert (
        lines[1] == ": keep-alive"
        and lines[-1] == "data: [DONE]"
        and chunks[-1]["usage"]["prompt_tokens"] > 100
    )
    assert (
        "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks[:-1])
        == "word " * 20 + "end"
    )
    assert chunks[-2]["choices"][0]["finish_reason"] == "length" and chunks[-2]["dpg"] == {"method": "dpg"}


def test_a_request_with_tools_goes_through_untouched_and_its_calls_come_back(serve, server):
    server.script = lambda seen: Say(None, "tool_calls", tool_calls=CALLS)
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Where is it?"}]},
        {"role": "assistant", "content": None, "tool_calls": CALLS[:1]},
        {"role": "tool", "tool_call_id": "c1", "content": "lost"},
    ]
    fields, client = {"tools": TOOLS, "tool_choice": "required", "temperature": 0.3, "stop": ["x"]}, serve()
    raw = create(client, messages, **fields)
    assert server.seen[0].body == {"model": "toy", "messages": messages, **fields}
    assert (raw.headers["x-dpg-method"], raw.headers["x-dpg-fallback"]) == ("original", "tools")
    chunks = list(client.chat.completions.create(model="any", messages=messages, stream=True, **fields))
    streamed = [call.to_dict() for chunk in chunks for call in chunk.choices[0].delta.tool_calls or ()]
    assert streamed == [{"index": index, **call} for index, call in enumerate(CALLS)]
    assert [call.to_dict() for call in raw.parse().choices[0].message.tool_calls] == CALLS
    assert raw.parse().choices[0].finish_reason == chunks[-1].choices[0].finish_reason == "tool_calls"


def test_the_responses_api(serve, server):
    client = serve()
    whole = client.responses.create(
        model="any", input="Describe tea", instructions="Be kind.", max_output_tokens=50
    )
    assert (whole.output_text, whole.status) == ("Final: Describe tea", "completed")
    assert server.seen[-1].body["messages"][0] == {"role": "system", "content": "Be kind."}
    with client.responses.stream(model="any", input="Describe tea") as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        assert (
            len(deltas) > 1
            and "".join(deltas) == stream.get_final_response().output_text == whole.output_text
        )
    server.first(Say(None, "tool_calls", tool_calls=CALLS[:1]))
    tools = [{"type": "function", "name": "find", "parameters": {"type": "object"}}]
    with client.responses.stream(model="any", input="Where is it?", tools=tools) as stream:
        (call,) = stream.get_final_response().output
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "lost"}
    client.responses.create(model="any", input=[*TEA, call.to_dict(), result], tools=tools)
    assert (
        server.seen[-1].body["tools"] == TOOLS
        and server.seen[-1].body["messages"][1]["tool_calls"] == CALLS[:1]
    )
    for unsupported in ({"previous_response_id": "resp_1"}, {"tools": [{"type": "web_search"}]}):
        with pytest.raises(openai.BadRequestError, match="support"):
            client.responses.create(model="any", input="hi", **unsupported)


def test_failures(serve, server):
    client = serve("--patience", 1)
    for fault, reason in ((Fail(500), "failed"), (Fail(401), "failed"), (HANG, "slow")):
        server.first(fault)
        raw = create(client)
        assert (raw.parse().choices[0].message.content, raw.headers["x-dpg-fallback"]) == (
            "Plain: Describe tea",
            reason,
        )
    server.script = lambda seen: Fail(429, "Slow down", headers={"Retry-After": "7"})
    for stream in [False, True] * 10:
        with pytest.raises(openai.RateLimitError, match="Slow down") as caught:
            create(client, stream=stream)
    assert caught.value.response.headers["retry-after"] == "7" and server.url not in str(caught.value)
    server.first(None, None, Say("It is", None))
    with pytest.raises(openai.APIError, match="finished"):
        list(create(client, stream=True).parse())
    server.first(None, None, Say("I", "content_filter"))
    assert create(client).parse().choices[0].finish_reason == "content_filter"
    assert create(client).parse().choices[0].message.content == "Final: Describe tea"


def test_a_client_that_leaves_stops_the_spending_and_sigterm_lets_others_finish(serve, server):
    server.script = lambda seen: time.sleep(1) if seen.step == "derive" else None
    client = serve("--max-requests", 1)
    with pytest.raises(openai.APITimeoutError):
        create(client, timeout=0.5)
    time.sleep(1)
    assert len(server.seen) == 1
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(create, client)
        server.wait_for(2)
        assert post(client, {"messages": TEA}) == 429
        client.process.send_signal(signal.SIGTERM)
        assert waiting.result().parse().choices[0].message.content == "Final: Describe tea"
    assert client.process.wait(10) in (0, -signal.SIGTERM)


def test_it_is_safe_by_default(serve, server, dpg):
    assert "DPG_SERVE_KEY" in dpg("serve", "--host", "0.0.0.0", code=2).err
    client = serve()
    image = {"type": "image_url", "image_url": {"url": f"{server.root}/image.png"}}
    assert post(client, {"messages": TEA}, Origin="https://example.test") == 403
    assert post(client, {"messages": TEA}, Host="example.test") == 403
    assert post(client, b"{}", **{"Content-Length": str(2**30)}) == 413
    for body in (
        b"[",
        {"messages": TEA, "api_base": server.url},
        {"messages": TEA, "n": 2},
        {"messages": TEA, "model": ["x"]},
        {"messages": TEA, "tools": [{"type": "mcp", "server_url": server.url}]},
        {"messages": [{"role": "user", "content": [image]}]},
        {"messages": []},
    ):
        assert post(client, body) == 400
    assert not server.seen
    create(client, model=f"other@{server.url}")
    assert {seen.body["model"] for seen in server.seen} == {"toy"}
    dpg.env["DPG_SERVE_KEY"] = "letmein"
    keyed = serve()
    assert [post(keyed, {"messages": TEA}, Authorization=f"Bearer {key}") for key in ("no", "letmein")] == [
        401,
        200,
    ]


def test_a_local_model_samples_so_that_asking_again_gives_another_answer(serve, tiny_llama):
    client = serve("-m", tiny_llama, "--method", "original")
    first, second = (create(client, max_tokens=12).parse() for _ in "12")
    assert first.choices[0].message.content != second.choices[0].message.content
    assert post(client, {"messages": TEA, "tools": TOOLS}) == 400
