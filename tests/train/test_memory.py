"""The plan's estimate against measured tensors, the settings that it chooses, and what saves the memory."""

import asyncio
import gc
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import transformers
from torch._subclasses.fake_tensor import FakeTensorMode

from dpgcli import AsyncClient, InputError
from dpgcli.engine.cpu.runner import CpuRunner
from dpgcli.engine.job import Job
from dpgcli.methods.rewriter import STYLES
from dpgcli.models.local import loading
from dpgcli.models.local.placement import GB, weight_bytes
from dpgcli.models.local.reward import RewardModel
from dpgcli.records import Prompt
from dpgcli.train import memory, worker
from dpgcli.train.packing import Sample, packs
from dpgcli.train.settings import TrainSettings, configure
from dpgcli.train.trained_network import checkpoint_layers, with_new_lora
from dpgcli.train.weights_plan import new_plan
from tests.engine.test_engines import alone, finish
from tests.support import shapes, tiny
from tests.support.live_memory import LiveMemory, make_fake
from tests.train.test_gradient import float32, learner_for, samples  # noqa: F401 (a fixture)

BPO_PROMPTS = 13_000


def llama_3_8b(**changes):
    with torch.device("meta"):
        return shapes.network("llama", shapes.LLAMA_3_8B | changes, torch.bfloat16)


@pytest.fixture(scope="module")
def readme_run():
    with torch.device("meta"):
        reward = shapes.network("gpt2", shapes.GPT2_LARGE, torch.bfloat16, reward=True)
    return memory.Setup(llama_3_8b(), None, reward, "cuda", torch.bfloat16, 0)


def fitted(setup, gigabytes, prompts=BPO_PROMPTS, ranks=1, **given):
    setup = replace(setup, memory=gigabytes * GB, ranks=ranks)
    config = memory.fit_to_memory(TrainSettings(**given), given, setup, prompts)
    assert memory.estimate(config, setup).total <= setup.memory
    return config.micro_batch_tokens, config.gradient_checkpointing, config.batch_size


def measured_peak(network, tokens, predicted):
    (pack,) = packs(
        [Sample([n] * ((tokens - predicted) // 2 + 1), [3] * (predicted // 2)) for n in (1, 2)], tokens
    )
    for weight in network.parameters():  # the gradient is counted with the optimizer
        weight.grad = torch.zeros_like(weight) if weight.requires_grad else None
    with LiveMemory() as live:
        torch.cat(pack.logprobs(network, network.get_input_embeddings().weight, 0.9)).sum().backward()
    return live.peak


@pytest.mark.parametrize(
    ("gigabytes", "chosen"),  # what torch reports for cards of 24, 40 and 80 GB
    [(22.0, (1024, True, 16)), (39.4, (2048, False, 32)), (79.1, (2048, False, 64))],
)
def test_the_readmes_run_is_fitted_to_the_card(readme_run, gigabytes, chosen):
    assert fitted(readme_run, gigabytes) == chosen


def test_the_plan_stores_what_it_chose_for_the_gpu_that_it_found(readme_run, tmp_path, monkeypatch):
    for name, network in (("policy", readme_run.policy), ("reward", readme_run.reward)):
        network.config.save_pretrained(tmp_path / name)
    tiny.tokenizer().save_pretrained(tmp_path / "policy")
    (tmp_path / "data.txt").write_text("Describe tea\nDescribe rice\n")
    monkeypatch.setenv("DPG_DEVICE", "cuda:1")
    monkeypatch.setenv("DPG_DTYPE", "bfloat16")
    cards = [SimpleNamespace(total_memory=size * GB) for size in (80, 22)]
    monkeypatch.setattr(torch.cuda, "get_device_properties", cards.__getitem__)
    monkeypatch.setattr(torch.cuda, "device_count", cards.__len__)
    given = {"policy": tmp_path / "policy", "reward": tmp_path / "reward", "data": tmp_path / "data.txt"}
    given["reward"] = f"reward:{given['reward']}"
    row = new_plan(configure(given), given).row
    assert row["config"]["gradient_checkpointing"] and 19 < row["memory_gb"] <= row["available_gb"] == 22


def test_the_users_own_settings_stand_and_few_prompts_keep_the_batch_small(readme_run):
    assert fitted(readme_run, 22, micro_batch_tokens=300, batch_size=5) == (300, True, 5)
    assert fitted(readme_run, 79, gradient_checkpointing=True, prompts=500) == (2048, True, 16)
    assert fitted(readme_run, 79, ranks=4)[2] == 128
    assert fitted(readme_run, 79, responder="gpt-4o")[2] == 16
    with pytest.raises(InputError, match="the default micro_batch_tokens and gradient_checkpointing"):
        fitted(readme_run, 22, gradient_checkpointing=False)


def test_a_16_gb_card_takes_the_model_only_if_it_is_quantised(readme_run):
    with pytest.raises(InputError, match=r"needs about 19\.\d GB of cuda memory, and has 15\.7"):
        fitted(readme_run, 15.7)
    quantised = llama_3_8b(quantization_config={"quant_method": "bitsandbytes", "load_in_4bit": True})
    assert weight_bytes(quantised, torch.bfloat16) / GB == pytest.approx(5.6, abs=0.1)
    assert fitted(replace(readme_run, policy=quantised), 15.7)[1]


def test_keys_and_values_are_counted_as_transformers_stores_them(readme_run):
    network = tiny.network()
    cache = network(torch.tensor([[1] * 10])).past_key_values
    stored = sum(layer.keys.nbytes + layer.values.nbytes for layer in cache.layers)
    assert stored == 10 * memory.cache_bytes(network, torch.float32)
    estimate = memory.estimate(TrainSettings(), replace(readme_run, memory=79 * GB))
    assert estimate.keys_and_values == 10 * GB  # 64 answers of 1,280 tokens, at 128 KB each


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(
    ("family", "lora"), [("llama", True), ("llama", False), ("qwen3", True), ("gpt2", True)]
)
def test_the_estimate_of_activations_is_a_close_bound_on_real_tensors(family, lora):
    network = tiny.network(family, num_hidden_layers=4, vocab_size=1000, intermediate_size=128).bfloat16()
    network = with_new_lora(network, 1).eval().get_base_model() if lora else network
    for checkpointing in (False, True):
        if checkpointing:
            checkpoint_layers(network)
        estimate = memory.activation_bytes(network, torch.bfloat16, 64, 64, checkpointing)
        assert 1 <= estimate / measured_peak(network, 64, 64) < 1.25


def test_the_estimate_holds_at_llama_3_8bs_width():
    """It fails if LoRA keeps float32 copies, or if checkpointing keeps more than each layer's input."""
    with torch.device("meta"):
        network = with_new_lora(llama_3_8b(num_hidden_layers=4), 16).eval().get_base_model()
    with FakeTensorMode(allow_non_fake_inputs=True):
        make_fake(network)
        for checkpointing in (False, True):
            if checkpointing:
                checkpoint_layers(network)
            estimate = memory.activation_bytes(network, torch.bfloat16, 2048, 2048, checkpointing)
            assert 1 <= estimate / measured_peak(network, 2048, 2048) < 1.2


@pytest.mark.parametrize("lora_rank", [4, 0])
def test_checkpointing_changes_no_gradient_and_leaves_dropout_off(tmp_path, lora_rank):
    gradients, passes = [], []
    for checkpointing in (False, True):
        settings = {"gradient_checkpointing": checkpointing, "lora_rank": lora_rank}
        policy, learner, _ = learner_for(tiny.save(tmp_path, attention_dropout=0.5), **settings)
        first = policy.network.model.layers[0].self_attn
        first.register_forward_hook(
            lambda *_, on=checkpointing: (torch.is_grad_enabled() and passes.append(on)) or None
        )
        learner._ranks.step = lambda rate: 0.0
        learner.update(samples(), 0.0)
        gradients.append(torch.cat([value.grad.flatten() for value in policy.trained.values()]))
    assert passes == [False, True, True] and gradients[0].any() and torch.equal(*gradients)


def test_rollouts_use_one_pool_and_the_backward_pass_none(tiny_llama):
    policy, learner, config = learner_for(tiny_llama, reward="math:dist", max_tokens=4, guard=False)

    def pools():
        gc.collect()
        return sum(type(one) is CpuRunner and one._network is policy.network for one in gc.get_objects())

    async def roll_out():
        async with AsyncClient(**config.for_client() | {"cache": False}) as client:
            rollouts = worker.rollouts(policy, STYLES["dpg"], config, client)
            await rollouts.policy.run(Job([1], 2))
            await rollouts.answerer(Prompt("1", "Why"))

    asyncio.run(roll_out())
    held = [pools()]
    learner._ranks.backward = lambda *_, **__: held.append(pools())
    learner.update(samples(), 0.0)
    assert held == [1, 0]


def test_cudnn_attention_is_off_in_the_learner_and_the_reward_model(tiny_llama):
    policy, learner, _ = learner_for(tiny_llama, gradient_checkpointing=True)
    reward = tiny.network(head=transformers.AutoModelForSequenceClassification, num_labels=1)
    seen = []
    for network in (policy.network, reward):
        attention = network.model.layers[0].self_attn
        attention.register_forward_hook(lambda *_: seen.append(torch.backends.cuda.cudnn_sdp_enabled()))
    learner.update(samples(), 0.0)  # the reference, the policy, and the policy again for the backward pass
    learner.losses(samples())
    RewardModel(reward, tiny.tokenizer(), None, None).scores([{"input_ids": [1, 2]}])
    assert seen == [False] * 5 and torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize("family", ["mistral3", "llama4"])
def test_a_model_that_also_reads_images_generates_and_trains(tmp_path, family):
    text = {"mistral3": "mistral", "llama4": "llama4_text"}[family]
    text_config = tiny.network(text, intermediate_size_mlp=32, num_local_experts=2).config
    vision = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision |= dict.fromkeys(("projector_input_dim", "projector_output_dim", "vision_output_dim"), 16)
    config = transformers.AutoConfig.for_model(
        family, text_config=text_config.to_dict(), vision_config=vision
    )
    whole = transformers.AutoModelForImageTextToText.from_config(config).eval()
    whole.save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    policy, learner, settings = learner_for(tmp_path, gradient_checkpointing=True)
    for job in finish(policy.live.engine, [Job([1, 2, 3, 4], 5), Job([5], 5)]):
        assert job.tokens == alone(whole, job)
    setup = memory.Setup(loading.skeleton(policy.weights), None, None, "cpu", torch.float32, GB)
    trained = sum(weight.nbytes for weight in policy.trained.values())
    assert memory.estimate(settings, setup).optimizer == 4 * trained
    before = [weight.clone() for weight in policy.trained.values()]
    learner.update(samples(), 0.1)
    changed = {
        name for (name, now), was in zip(policy.trained.items(), before, strict=True) if not now.equal(was)
    }
    assert changed == {name for name in policy.trained if "lora_B" in name}
