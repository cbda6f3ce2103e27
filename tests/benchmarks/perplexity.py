"""What int8 weights cost a model in perplexity, on Wikipedia passages and on another model's chat answers.

python -m tests.benchmarks.perplexity MODEL [TEXTS_OF_EACH_KIND]
"""

import sys

import torch

from dpgcli.engine.cpu.runner import CpuRunner
from dpgcli.engine.scheduler import Chunk, StepBudget, pages_for
from dpgcli.models.local import loading
from dpgcli.models.local.weights import locate
from tests.benchmarks.harness import DATA, dolly
from tests.support.command import rows_of

TOKENS = 320  # of each text


@torch.inference_mode()
def perplexity(network, texts):
    runner, losses = CpuRunner(network, 2**30, StepBudget(), 1), []
    for tokens in texts:
        chunk = Chunk(None, list(range(pages_for(TOKENS))), 0, tokens, [])
        logits = runner.logits([chunk], list(range(len(tokens) - 1)))
        losses += torch.nn.functional.cross_entropy(logits, torch.tensor(tokens[1:]), reduction="none")
    return float(torch.stack(losses).mean().exp())


def main(name, count="8"):
    weights = locate(name)
    passages = [row["context"] for row in dolly(1000) if len(row["context"]) > 1500]
    answers = [
        row["choices"][0]["turns"][0] for row in rows_of((DATA / "answers/fastchat_phi-3.jsonl").read_text())
    ]
    texts = passages[: int(count)] + answers[:: len(answers) // int(count)]
    texts = [ids[:TOKENS] for ids in loading.load_tokenizer(weights)(texts)["input_ids"]]
    rounded = perplexity(loading.load_int8(weights), texts)
    exact = perplexity(loading.load_network(weights, torch.device("cpu"), dtype=torch.float32), texts)
    size = sum(map(len, texts))
    print(f"{name}, {size:,} tokens: float32 {exact:.3f}, int8 {rounded:.3f} ({rounded / exact - 1:+.2%})")


if __name__ == "__main__":
    main(*sys.argv[1:])
