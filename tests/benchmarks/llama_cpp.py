"""The default method on a local model, beside llama.cpp on the same calls.

python -m tests.benchmarks.llama_cpp MODEL COUNT MODEL.gguf...

It takes COUNT open prompts at once. PEER_BIN names the bin folder of an environment with llama-cpp-python,
which pip builds for this processor. Make the GGUF files with llama.cpp's convert_hf_to_gguf.py.
One prompt is also timed with llama.cpp's lookup decoding, on the first file.
"""

import json
import sys
import time
from pathlib import Path

from tests.benchmarks.harness import PEER_BIN, PEERS, scratch, timed, write_rows
from tests.benchmarks.prompt_sets import open_prompts


def record(model, prompts, calls_file):
    """Run `dpg ask`, and write down its calls in stages: the rewrites, the checks, and the answers.

    The checks of one prompt's kind are a stage of their own, so that llama.cpp too reads that prompt once.
    """
    from dpgcli import Client
    from dpgcli.methods.templates import KIND_QUESTIONS
    from dpgcli.models.local.model import LocalModel

    made, make_job = [], LocalModel.job

    def recording(self, request):
        job, thinking = make_job(self, request)
        made.append(
            (time.monotonic(), "rewrite" if request.start else "check" if request.choices else "answer", job)
        )
        return job, thinking

    LocalModel.job = recording
    with Client(model) as dpg:
        dpg.ask(Path(prompts))
        print(time.monotonic() - made[0][0])
    rewrites, checks, answers = (
        [{"prompt": job.prompt, "tokens": len(job.tokens)} for _, step, job in made if step == wanted]
        for wanted in ("rewrite", "check", "answer")
    )
    checks.sort(key=lambda call: call["prompt"])
    each = len(KIND_QUESTIONS)
    stages = [rewrites, *(checks[at : at + each] for at in range(0, len(checks), each)), answers]
    Path(calls_file).write_text(json.dumps(stages))


def compare(model, count, *files):
    with scratch() as folder:
        prompts, calls = write_rows(folder / "in.jsonl", open_prompts()[: int(count)]), folder / "calls.json"
        ours = timed(sys.executable, "-m", __spec__.name, "record", model, prompts, calls)
        tokens = sum(call["tokens"] for stage in json.loads(calls.read_text()) for call in stage)

        def show(name, timing):
            print(
                f"{name}: {tokens / float(timing.out):.1f} tokens a second; with loading, {timing}",
                flush=True,
            )

        show(f"dpg, {tokens:,} new tokens", ours)
        for file in files:
            for mode in ("batch", "lookup") if int(count) == 1 and file == files[0] else ("batch",):
                peer = timed(PEER_BIN / "python", PEERS / "llama_cpp_jobs.py", file, calls, mode)
                show(f"llama.cpp, {Path(file).name}, {mode}", peer)


if __name__ == "__main__":
    record(*sys.argv[2:]) if sys.argv[1] == "record" else compare(*sys.argv[1:])
