"""`dpg serve` beside other proxies as they pass requests through, and under stress.

python -m tests.benchmarks.serving [throughput|stress]...

A peer that is not installed is left out: pip install "litellm[proxy]" optillm. PEER_BIN names the bin folder
of another environment that has them.
"""

import asyncio
import contextlib
import itertools
import json
import os
import random
import secrets
import socket
import subprocess
import sys
import time
from collections import Counter
from statistics import median

import aiohttp
import psutil

from tests.benchmarks.harness import PEER_BIN, served
from tests.support.command import BIN

SECONDS = 5
KEY = f"sk-{secrets.token_hex(32)}"  # LiteLLM's proxy does not start without one


@contextlib.contextmanager
def listening(command, **env):
    """Start a server on a free port, which `command` takes at its end. Yields its URL and its process."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "OPENAI_API_KEY": "unused"} | env
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*map(str, command), "--port", str(port)], env=env, **quiet) as server:
        try:
            while True:
                assert server.poll() is None, f"{command[0]} did not start"
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1", psutil.Process(server.pid)
        finally:
            server.kill()


def chat(text, model="m", **more):
    return {"model": model, "messages": [{"role": "user", "content": text}], **more}


async def load(url, model, connections, seconds):
    """Requests a second, and the median milliseconds that one took."""
    times, end = [], time.monotonic() + seconds

    async def client(session):
        while (started := time.monotonic()) < end:
            async with session.post(f"{url}/chat/completions", json=chat("Describe tea", model)) as reply:
                assert (await reply.json())["choices"][0]["message"]["content"] == "Plain: Describe tea"
            times.append(time.monotonic() - started)

    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {KEY}"}) as session:
        await asyncio.gather(*(client(session) for _ in range(connections)))
    return len(times) / (seconds + time.monotonic() - end), 1000 * median(times)


def throughput():
    def measure(name, url, model="m"):
        asyncio.run(load(url, model, 8, 1))
        (rate, _), (_, alone) = (asyncio.run(load(url, model, count, SECONDS)) for count in (64, 1))
        print(f"{name}: {rate:,.0f} requests a second at 64 connections; {alone:.2f} ms for one alone")

    with served(0) as upstream:
        measure("no proxy", upstream)
        local = "--host", "127.0.0.1"
        proxies = {
            "m": [BIN / "dpg", "serve", "-m", f"m@{upstream}", "--method", "original"],
            "openai/m": [PEER_BIN / "litellm", "--model", "openai/m", "--api_base", upstream, *local],
            "none-m": [PEER_BIN / "optillm", "--base-url", upstream, *local],
        }
        for model, command in proxies.items():
            if command[0].exists():
                with listening(command, OPENAI_BASE_URL=upstream, LITELLM_MASTER_KEY=KEY) as (url, _):
                    measure(command[0].name, url, model)


async def stream(session, url, number, leaves):
    """What became of one streamed request. Anything but its own answer or a proper error is raised."""
    body = chat(f"Describe topic {number}", stream=True)
    timeout = aiohttp.ClientTimeout(total=0.05 if leaves else 120)
    try:
        async with session.post(f"{url}/chat/completions", json=body, timeout=timeout) as reply:
            text = await reply.text()
    except TimeoutError:
        assert leaves
        return "hung up"
    if reply.status != 200:
        assert json.loads(text)["error"]["message"]
        return f"error {reply.status}"
    events = [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: {")]
    if "error" in events[-1]:
        return "error in the stream"
    answer = "".join(choice["delta"].get("content") or "" for one in events for choice in one["choices"])
    assert answer.partition(": ")[2] == f"Describe topic {number}" and text.endswith("[DONE]\n\n")
    return f"{answer.partition(':')[0].lower()} answer"


def stress(total=50_000, streams=500):
    numbers, outcomes, draws = itertools.count(), Counter(), random.Random(0)

    async def client(session, url, server):
        while (number := next(numbers)) < total:
            if number % (total // 5) == total // 5 - 1:
                print(f"{number + 1:,} requests: {server.memory_info().rss / 2**20:.0f} MB")
            outcomes[await stream(session, url, number, draws.random() < 0.1)] += 1

    async def run(url, server):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            await asyncio.gather(*(client(session, url, server) for _ in range(streams)))

    with served(0.05, 0.2) as upstream, listening([BIN / "dpg", "serve", "-m", f"m@{upstream}"]) as server:
        asyncio.run(run(*server))
    print(dict(outcomes))


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    for name in sys.argv[1:] or ("throughput", "stress"):
        {"throughput": throughput, "stress": stress}[name]()
