"""Decoding and training at Llama-3-8B's shape, with random weights: it downloads nothing.

python -m tests.benchmarks.gpu [decode|training] [--tiny]

It needs a GPU of 80 GB, and 18 GB of temporary disk. `--tiny` checks the script itself, on any device.
TRL is left out if it is not installed.
"""

import os
import random
import sys
import threading
import time
from functools import partial

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from dpgcli.engine.factory import make_engine
from dpgcli.engine.job import Job
from dpgcli.models.local import loading
from tests.benchmarks.harness import scratch
from tests.benchmarks.training import beside_trl
from tests.support import tiny

TINY = "--tiny" in sys.argv
DEVICE = loading.pick_device()
SHRINK = 32 if TINY else 1  # of the counts and lengths
VOCABULARY = 259 if TINY else 128_256
LLAMA = {"hidden_size": 4096, "intermediate_size": 14_336, "num_hidden_layers": 32, "head_dim": 128}
LLAMA |= {"num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 8192}
GPT2_LARGE = {"hidden_size": 1280, "num_hidden_layers": 36, "num_attention_heads": 20}


def network(family, shape, **settings):
    settings |= {"vocab_size": VOCABULARY, "initializer_range": 0.02, "pad_token_id": tiny.START}
    with DEVICE:
        built = tiny.network(family, **settings, **({} if TINY else shape))
    return built.to(loading.pick_dtype(DEVICE)).requires_grad_(False)


def seconds(work):
    started = time.monotonic()
    work()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.monotonic() - started


def by_engine(engine, requests):
    for prompt, length in requests:
        engine.add(Job(prompt, length))
    while engine.step():
        pass


@torch.inference_mode()
def by_generate(model, size, requests):
    for at in range(0, len(requests), size):
        prompts, lengths = zip(*requests[at : at + size], strict=True)
        ids = torch.tensor(prompts, device=DEVICE)
        model.generate(ids, max_new_tokens=max(lengths), do_sample=False, eos_token_id=-1)


def decode():
    """Prefill is counted. The first run, which compiles kernels and records graphs, is shown apart."""
    torch.backends.cuda.enable_cudnn_sdp(False)
    model, draws = network("llama", LLAMA), random.Random(0)
    lengths = [
        max(1, min(1024, int(draws.lognormvariate(5.85, 0.5))) // SHRINK) for _ in range(256 // SHRINK)
    ]
    many = [(draws.choices(range(VOCABULARY), k=110), length) for length in lengths]
    one = [(many[0][0], 400 // SHRINK)]

    def show(name, work, requests):
        rate = sum(length for _, length in requests) / seconds(partial(work, requests))
        print(f"{len(requests)} requests, {name}: {rate:,.0f} tokens a second", flush=True)

    by_generate(model, 1, [(many[0][0], 8)])
    show("generate", partial(by_generate, model, 1), one)
    for size in (len(many), len(many) // 2):
        show(f"generate in batches of {size}", partial(by_generate, model, size), many)
    if DEVICE.type == "cuda":
        torch.cuda.empty_cache()
    ours = partial(by_engine, make_engine(model))
    for requests in (many, one):
        show("dpg, first run", ours, requests)
        show("dpg", ours, requests)


def word_tokenizer():
    """A word for every token, so that a random model's text is as many tokens when it is read back."""
    words = [f"w{token}" for token in range(VOCABULARY)]
    words[tiny.BOS : tiny.START + 1] = special = ["<s>", "<|end|>", "<|start|>"]
    core = Tokenizer(models.WordLevel({word: token for token, word in enumerate(words)}, "w0"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    names = dict(zip(("bos_token", "eos_token", "pad_token"), special, strict=True))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=tiny.CHAT, **names)


def watch_memory():
    """Prints the most memory in use on the GPU, by any process, whenever it has been given back."""
    peak = 0
    while True:
        free, total = torch.cuda.mem_get_info()
        peak = max(peak, total - free)
        if peak > 2**33 and total - free < peak / 4:
            print(f"peak GPU memory: {peak / 2**30:.1f} GB", flush=True)
            peak = 0
        time.sleep(0.05)


def training():
    """A random model hardly ever ends its reply, so rewrites have 90 tokens and answers 400."""
    draws, head = random.Random(0), transformers.AutoModelForSequenceClassification
    with scratch() as folder:
        network("llama", LLAMA).save_pretrained(folder / "policy")
        network("gpt2", GPT2_LARGE, head=head, num_labels=1).save_pretrained(folder / "reward")
        for name in ("policy", "reward"):
            word_tokenizer().save_pretrained(folder / name)
        if DEVICE.type == "cuda":
            torch.cuda.empty_cache()
            threading.Thread(target=watch_memory, daemon=True).start()
        batch, steps = 64 // SHRINK, 3
        prompts = [" ".join(f"w{draws.randrange(256)}" for _ in range(30)) for _ in range(batch * steps)]
        folders = str(folder / "policy"), str(folder / "reward")
        beside_trl(folder, *folders, prompts, batch, steps, 90 // SHRINK, 400 // SHRINK, ["--gpus", 1])


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    os.environ["DPG_ENGINE"] = "paged"
    for benchmark in [one for one in (decode, training) if one.__name__ in sys.argv] or (decode, training):
        benchmark()
