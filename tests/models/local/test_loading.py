"""Where a network is loaded, how often, and which kinds load."""

import asyncio
from types import SimpleNamespace

import pytest
import torch
import transformers

from dpgcli import AsyncClient, InputError, RunStopped
from dpgcli.engine.cpu.runner import CpuRunner
from dpgcli.engine.job import Job
from dpgcli.engine.shared_kv_pool import release_idle_pools
from dpgcli.models.local import loading, placement
from dpgcli.models.local.networks import load_shared
from dpgcli.models.local.placement import GB
from dpgcli.models.local.weights import locate
from tests.engine.test_engines import alone, finish, ragged
from tests.support import tiny

pytestmark = pytest.mark.usefixtures("float32_on_cpu")


@pytest.fixture
def float32_on_cpu(monkeypatch):
    monkeypatch.setenv("DPG_DTYPE", "float32")
    monkeypatch.setenv("DPG_DEVICE", "cpu")


@pytest.fixture
def gpus(monkeypatch):
    def with_free(*sizes):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(sizes))
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (sizes[device.index], 80 * GB))

    return with_free


def test_a_model_is_split_only_if_no_one_gpu_holds_it(gpus):
    gpus(10 * GB, 23 * GB)
    assert placement.gpu_placement(15 * GB) == {"device_map": torch.device("cuda:1")}
    assert placement.gpu_placement(25 * GB) == {"device_map": "auto", "max_memory": {0: 10 * GB, 1: 23 * GB}}


def test_a_model_that_the_gpus_cannot_hold_is_refused_and_never_offloaded(gpus, tiny_llama, monkeypatch):
    weights, size = locate(str(tiny_llama)), 4 * tiny.network().num_parameters()
    gpus(size // 2)
    with pytest.raises(RunStopped, match=r"does not fit in memory: its weights take .* behind a server"):
        loading.load_network(weights, torch.device("cuda"))
    gpus(size, size)
    offloaded = SimpleNamespace(hf_device_map={"model": 0, "lm_head": "disk"}), {"missing_keys": []}
    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", lambda *_, **__: offloaded)
    with pytest.raises(RunStopped, match="fit on no GPU"):
        loading.load_network(weights, torch.device("cuda"))


@pytest.mark.parametrize("engine", ["paged", "padded"])
def test_an_adapter_and_its_base_share_a_network_and_an_engine(tiny_llama, tmp_path, monkeypatch, engine):
    monkeypatch.setenv("DPG_ENGINE", engine)
    names, networks = (tiny_llama, tiny.save_adapter(tmp_path, tiny_llama)), {}
    base, adapted = (load_shared(locate(str(name)), networks) for name in names)
    assert base.network is adapted.network and base.engine is adapted.engine
    # The same prompts side by side: a page that one of the two filled must not serve the other.
    pairs = list(zip(ragged(adapter=base.adapter), ragged(adapter=adapted.adapter), strict=True))[:4]
    finish(base.engine, [job for pair in pairs for job in pair])
    apart = [loading.load_network(locate(str(name)), torch.device("cpu")) for name in names]
    for pair in pairs:
        assert [job.tokens for job in pair] == list(map(alone, apart, pair))
        assert pair[0].tokens != pair[1].tokens


def test_a_client_loads_the_base_once_for_a_policy_and_its_responder(tiny_llama, tmp_path, monkeypatch):
    loads, load = [], loading.load_network
    monkeypatch.setattr(loading, "load_network", lambda *args: loads.append(args) or load(*args))

    async def ask():
        options = {"policy": tiny.save_adapter(tmp_path, tiny_llama), "guard": False, "max_tokens": 8}
        async with AsyncClient(str(tiny_llama), cache=False, **options) as client:
            return await client.ask(["Describe tea", "Describe rice"])

    assert all(len(row["calls"]) > 1 and "error" not in row for row in asyncio.run(ask()))
    assert len(loads) == 1


def test_an_adapter_that_changes_its_base_or_comes_second_gets_a_network_of_its_own(tiny_llama, tmp_path):
    from peft import LoraConfig, get_peft_model

    network = transformers.AutoModelForCausalLM.from_pretrained(tiny_llama)
    get_peft_model(network, LoraConfig(init_lora_weights="pissa")).save_pretrained(tmp_path / "pissa")
    names = tiny_llama, tmp_path / "pissa", *(tiny.save_adapter(tmp_path / n, tiny_llama) for n in "ab")
    networks = {}
    base, *adapted = (load_shared(locate(str(name)), networks).network for name in names)
    assert [network is base for network in adapted] == [False, True, False]


def test_a_pool_is_released_only_when_its_engine_is_idle(tiny_llama, monkeypatch):
    pools, allocate = [], CpuRunner.__init__
    monkeypatch.setattr(CpuRunner, "__init__", lambda *args: pools.append(allocate(*args)))
    network, engine, _ = load_shared(locate(str(tiny_llama)), {})
    engine.add(first := Job([1, 2, 3], 30))
    engine.step()
    release_idle_pools()
    finish(engine, [Job([4], 3)])
    assert len(pools) == 1
    release_idle_pools()
    (second,) = finish(engine, [Job([1, 2, 3], 30)])
    assert len(pools) == 2 and first.tokens == second.tokens == alone(network, first)


def test_a_model_that_does_not_continue_text_says_so(tmp_path):
    transformers.T5Config().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="t5 does not continue text"):
        loading.load_network(locate(str(tmp_path)), torch.device("cpu"))
