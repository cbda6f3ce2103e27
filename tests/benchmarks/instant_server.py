"""An OpenAI-compatible server on loopback that costs next to no CPU. It prints its port.

python -m tests.benchmarks.instant_server SECONDS_A_CALL [SHARE_THAT_FAILS]
"""

import asyncio
import json
import random
import re
import sys

from tests.support.server import Say, Seen, openai_body, openai_events, usual

FAULTS = (500, 503, "broken")


def response(body):
    seen = Seen("", {}, body)
    text = usual(seen)
    if seen.text.startswith("[User Question]"):
        text = "[[A]]"
    elif body["messages"][0]["content"].startswith("Voice "):  # contestants whose answers must differ
        text += f" ({body['model']}, {body['messages'][0]['content']})"
    elif "[[ ## " in seen.text:  # DSPy's format
        text = json.dumps({"reply": seen.text.splitlines()[1]})
    reply, tokens = Say(text), (len(seen.text) // 4 + 1, 100)
    if not body.get("stream"):
        return "application/json", json.dumps(
            {"id": "1", "object": "chat.completion", "created": 0, "model": "m", **openai_body(reply, tokens)}
        )
    return "text/event-stream", "".join(
        f"data: {json.dumps(event)}\n\n" for event in openai_events(reply, tokens)
    )


async def main(delay, failing=0.0):
    draws = random.Random(0)

    async def serve(reader, writer):
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                if head.startswith(b"GET"):
                    writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                    continue
                body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                await asyncio.sleep(delay)
                fault = draws.choice(FAULTS) if draws.random() < failing else None
                kind, text = response(json.loads(body))
                headers = f"Content-Type: {kind}\r\nContent-Length: {len(text)}"
                status = fault if isinstance(fault, int) else 200
                sent = f"HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{text}".encode()
                writer.write(sent[: -len(text) // 2] if fault == "broken" else sent)
                if fault == "broken":
                    return writer.close()
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*map(float, sys.argv[1:])))
