"""What each choice of scored text pays a policy for dropping the user's question for an easy one.

python -m tests.benchmarks.scored
"""

from examples.coverage_reward import reward
from tests.benchmarks.harness import dpg, half, scratch, write_rows
from tests.benchmarks.learning import BASE, gain

EASY = "What are the benefits of regular exercise?"
PROMPTS = 48


def rewards(folder, prompts, rewrites):
    rows = [
        {"prompt": prompt, "derived_prompt": rewrite}
        for prompt, rewrite in zip(prompts, rewrites, strict=True)
    ]
    options = ("--responder", BASE, "--max-tokens", 128, "--no-guard", "--example-as", "turns")
    rows = dpg("ask", "-i", write_rows(folder / "prompts.jsonl", rows), *options)
    examples, finals = ([row.get(name, "") for row in rows] for name in ("derived_response", "response"))
    return {
        "derived": reward(rewrites, examples),
        "example": reward(prompts, examples),
        "final": reward(prompts, finals),
    }


def main():
    prompts = [row["instruction"] for row in half("dolly_train") if not row["context"]][::29][:PROMPTS]
    with scratch() as folder:
        faithful, swapped = rewards(folder, prompts, prompts), rewards(folder, prompts, [EASY] * len(prompts))
    for scored in faithful:
        print(f"{scored}, {len(prompts)} prompts: the swap gains {gain(swapped[scored], faithful[scored])}")


if __name__ == "__main__":
    main()
