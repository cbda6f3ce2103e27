import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.command import Dpg
from tests.support.server import Server

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests already run on every core
if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is first imported, which torch may do
# Under a shell's &, Ctrl-C is ignored, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.register_profile("fuzz", deadline=None, database=None, max_examples=5000)
settings.load_profile("seeded")


@pytest.fixture
def server():
    server = Server()
    yield server
    server.close()


@pytest.fixture
def dpg(tmp_path, server):
    """The command, with every provider that the tests name pointed at the test server."""
    dpg = Dpg(tmp_path)
    dpg.env |= {
        "DPG_RESPONDER": server.model,
        "OPENAI_BASE_URL": server.url,
        "OPENAI_API_KEY": "sk-openai-0123456789",
        "ANTHROPIC_API_BASE": server.root,
        "ANTHROPIC_API_KEY": "sk-ant-0123456789",
    }
    return dpg


@pytest.fixture(params=["gpt-4o", "anthropic/claude-haiku-4-5"], ids=["sdk", "litellm"])
def remote(request, dpg):
    """The command with a priced responder, once for each transport."""
    dpg.env["DPG_RESPONDER"] = request.param
    return dpg


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("DPG_DATA"):
        pytest.skip("DPG_DATA does not name the folder of public data sets")
    return Path(os.environ["DPG_DATA"])


@pytest.fixture
def downloads(dpg):
    """The command as a new user has it: no keys, and models from Hugging Face."""
    if not os.environ.get("DPG_TEST_DOWNLOADS"):
        pytest.skip("set DPG_TEST_DOWNLOADS=1 to run the tests that download models")
    for name in ("DPG_RESPONDER", "OPENAI_API_KEY", "OPENAI_BASE_URL", "HF_HUB_OFFLINE"):
        del dpg.env[name]
    dpg.env["DPG_TEST_ANY_ADDRESS"] = "1"
    return dpg


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    from tests.support import tiny

    return tiny.save(tmp_path_factory.mktemp("llama"))
