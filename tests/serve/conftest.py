import re

import openai
import pytest


@pytest.fixture
def serve(dpg):
    """Starts `dpg serve` with the given options, and returns an OpenAI client for it."""
    processes = []

    def start(*args):
        processes.append(process := dpg.start("serve", "--port", 0, *args))
        while not (url := re.search(r" at (http\S+)", line := process.stderr.readline().decode())):
            assert line
        client = openai.OpenAI(base_url=url[1], api_key="unused", max_retries=0)
        client.process = process
        return client

    yield start
    for process in processes:
        process.kill()
        assert b"Traceback" not in process.communicate()[1]
