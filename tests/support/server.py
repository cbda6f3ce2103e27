"""A scriptable model server on loopback that speaks OpenAI's and Anthropic's wire formats."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def text(self):
        content = self.body["messages"][-1]["content"] if "messages" in self.body else self.body["prompt"]
        return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)

    @property
    def step(self):
        if self.text.startswith("### Instruction:"):
            return "derive"
        return "final" if "emulate the way" in self.text else "plain"

    @property
    def question(self):
        return self.text.rpartition("### Prompt: " if "### Prompt: " in self.text else "### Question: ")[2]


@dataclass
class Say:
    text: str | None
    finish: str | None = "stop"
    reasoning: str | None = None
    gate: threading.Event | None = None  # a stream waits here, half way
    usage: dict = field(default_factory=dict)  # OpenAI's fields, over the usual ones
    tool_calls: list | None = None


@dataclass
class Fail:
    status: int
    message: str = "failed"
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    body: str
    content_type: str = "application/json"
    status: int = 200


DROP, HANG, TRICKLE = "drop", "hang", "trickle"


def usual(seen):
    if seen.step == "derive":
        return f"In depth: {seen.question}"
    return f"Final: {seen.question}" if seen.step == "final" else f"Plain: {seen.text}"


class Server(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        self.model = f"toy@{self.url}"
        self.seen = []
        self.software = "tests"  # as it names itself in its list of models
        self.script = usual  # a request to a reply; None means the usual one
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def first(self, *replies):
        """Give these replies, and then the usual ones."""
        queue = list(replies)
        self.script = lambda seen: queue.pop(0) if queue else None

    def wait_for(self, requests):
        deadline = time.monotonic() + 60
        while len(self.seen) < requests:
            assert time.monotonic() < deadline
            time.sleep(0.002)

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients are killed on purpose."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        """As a model hub, it lets no one in."""
        self.send(403, "", {"X-Error-Code": "GatedRepo"})

    def do_GET(self):
        if self.path != "/v1/models":
            return self.do_HEAD()
        return self.send(200, json.dumps({"data": [{"id": "toy", "owned_by": self.server.software}]}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        seen = Seen(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.seen.append(seen)
        reply = self.server.script(seen)
        reply = usual(seen) if reply is None else reply
        if reply in (DROP, HANG, TRICKLE):
            return self.misbehave(reply)
        anthropic = self.path.endswith("/messages")
        if isinstance(reply, Fail):
            error = {"type": reply.code or "api_error", "code": reply.code, "message": reply.message}
            return self.send(reply.status, json.dumps({"type": "error", "error": error}), reply.headers)
        if isinstance(reply, Raw):
            return self.send(reply.status, reply.body, {"Content-Type": reply.content_type})
        reply = Say(reply) if isinstance(reply, str) else reply
        tokens = len(seen.text) // 4 + 1, len(reply.text or "") // 4 + 1
        if body.get("stream"):
            return self.stream(reply, (anthropic_events if anthropic else openai_events)(reply, tokens))
        return self.send(200, json.dumps((anthropic_body if anthropic else openai_body)(reply, tokens)))

    def send(self, status, text, headers=()):
        self.send_response(status)
        sizes = {"Content-Type": "application/json", "Content-Length": len(text.encode())}
        for name, value in {**sizes, **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def stream(self, reply, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        for index, event in enumerate(events):
            if reply.gate and index == len(events) // 2:
                reply.gate.wait(60)
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def misbehave(self, how):
        self.close_connection = True
        if how == HANG:
            self.server.closing.wait(60)
        if how == TRICKLE:
            self.send(200, "", {"Content-Length": 10_000})
            with contextlib.suppress(OSError):
                for _ in range(600):
                    self.wfile.write(b" ")
                    self.server.closing.wait(0.1)


def pieces(text):
    return [text[at : at + 3] for at in range(0, len(text or ""), 3)]


def openai_body(reply, tokens):
    message = {"role": "assistant", "content": reply.text, "reasoning_content": reply.reasoning}
    choice = {"index": 0, "message": message, "text": reply.text, "finish_reason": reply.finish}
    if reply.tool_calls:
        message["tool_calls"] = reply.tool_calls
    usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], **reply.usage}
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }


def openai_events(reply, tokens):
    deltas = [{"reasoning_content": piece} for piece in pieces(reply.reasoning)]
    deltas += [{"content": piece} for piece in pieces(reply.text)]
    for index, call in enumerate(reply.tool_calls or ()):
        deltas.append(
            {"tool_calls": [{**call, "index": index, "function": {"name": call["function"]["name"]}}]}
        )
        arguments = pieces(call["function"]["arguments"])
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in arguments
        ]
    events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    if reply.finish:
        events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": reply.finish}]})
        events.append({**openai_body(reply, tokens), "choices": []})
    return [
        {"id": "1", "created": 0, "model": "m", **event, "object": "chat.completion.chunk"}
        for event in events
    ]


def anthropic_body(reply, tokens):
    thinking = (
        [{"type": "thinking", "thinking": reply.reasoning, "signature": "s"}] if reply.reasoning else []
    )
    reasons = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-haiku-4-5",
        "content": thinking + ([] if reply.text is None else [{"type": "text", "text": reply.text}]),
        "stop_reason": reasons.get(reply.finish),
        "usage": {"input_tokens": tokens[0], "output_tokens": tokens[1]},
    }


def anthropic_events(reply, tokens):
    whole = anthropic_body(reply, tokens)
    events = [{"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}}]
    for index, block in enumerate(whole["content"]):
        kind = block["type"]
        events.append({"type": "content_block_start", "index": index, "content_block": {**block, kind: ""}})
        for piece in pieces(block[kind]):
            delta = {"type": f"{kind}_delta", kind: piece}
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    if reply.finish:
        delta = {"stop_reason": whole["stop_reason"]}
        events += [
            {"type": "message_delta", "delta": delta, "usage": whole["usage"]},
            {"type": "message_stop"},
        ]
    return events
