"""llama.cpp on the calls that `dpg ask` made: the same prompts, and as many new tokens for each.

python llama_cpp_jobs.py MODEL.gguf CALLS.json batch|lookup

`batch` runs each stage's calls side by side, as llama.cpp's server does, and computes the start that they
share only once. `lookup` runs them in turn with llama-cpp-python's prompt lookup, which takes one sequence.
"""

import itertools
import json
import os
import sys
import time
from pathlib import Path

import llama_cpp as lib
import numpy as np
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

THREADS = len(os.sched_getaffinity(0))
BATCH = 2048
DRAFT_TOKENS = 2  # what its documentation advises for a CPU


class Stage:
    """A context with one sequence for each call."""

    def __init__(self, model, calls):
        params = lib.llama_context_default_params()
        longest = max(len(call["prompt"]) + call["tokens"] for call in calls)
        params.n_seq_max, params.n_ctx, params.n_batch = len(calls), len(calls) * (longest + 1), BATCH
        params.n_threads = params.n_threads_batch = THREADS
        self.context, self.batch = lib.llama_init_from_model(model, params), lib.llama_batch_init(BATCH, 0, 1)
        self.vocabulary = lib.llama_vocab_n_tokens(lib.llama_model_get_vocab(model))

    def decode(self, sequences):
        """Run each sequence's (position, tokens), and return the likeliest token after each."""
        rows = [
            (sequence, start + at, token, at == len(tokens) - 1)
            for sequence, (start, tokens) in sequences.items()
            for at, token in enumerate(tokens)
        ]
        batch, chosen = self.batch, {}
        for first in range(0, len(rows), BATCH):
            some = rows[first : first + BATCH]
            batch.n_tokens = len(some)
            for at, row in enumerate(some):
                batch.n_seq_id[at] = 1
                batch.seq_id[at][0], batch.pos[at], batch.token[at], batch.logits[at] = row
            assert lib.llama_decode(self.context, batch) == 0
            for at, (sequence, _, _, is_last) in enumerate(some):
                if is_last:
                    logits = lib.llama_get_logits_ith(self.context, at)
                    chosen[sequence] = int(np.ctypeslib.as_array(logits, [self.vocabulary]).argmax())
        return chosen


def side_by_side(model, calls):
    stage, prompts = Stage(model, calls), [call["prompt"] for call in calls]
    columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
    shared = len(list(itertools.takewhile(lambda tokens: len(set(tokens)) == 1, columns)))
    if shared:
        stage.decode({0: (0, prompts[0][:shared])})
        for sequence in range(1, len(calls)):
            lib.llama_memory_seq_cp(lib.llama_get_memory(stage.context), 0, sequence, -1, -1)
    chosen = stage.decode({sequence: (shared, prompt[shared:]) for sequence, prompt in enumerate(prompts)})
    for made in range(1, max(call["tokens"] for call in calls)):
        going_on = (sequence for sequence in chosen if made < calls[sequence]["tokens"])
        chosen = stage.decode({one: (len(prompts[one]) + made - 1, [chosen[one]]) for one in going_on})
    lib.llama_free(stage.context)


def main(path, stages, mode):
    drafts = LlamaPromptLookupDecoding(num_pred_tokens=DRAFT_TOKENS) if mode == "lookup" else None
    llama = lib.Llama(
        path,
        n_ctx=2048 if drafts else 32,
        n_threads=THREADS,
        draft_model=drafts,
        logits_all=True,
        verbose=False,
    )
    started = time.monotonic()
    for calls in stages:
        if drafts:
            for call in calls:
                list(itertools.islice(llama.generate(call["prompt"], temp=0), call["tokens"]))
        else:  # it batches only neighbouring sequences, so those that end first go last
            side_by_side(llama.model, sorted(calls, key=lambda call: -call["tokens"]))
    print(time.monotonic() - started)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(Path(sys.argv[2]).read_text()), sys.argv[3])
