"""A reward in Python: `dpg train --reward examples/coverage_reward.py:reward`.

It stands in for helpfulness at a size that a laptop can train against. It knows nothing of truth.
"""

import re
from functools import cache

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

RELEVANCE_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
FULL = 60  # distinct content words in an answer that counts as full


def reward(prompts, responses):
    """Relevance (about -11 to 11), plus up to 10 for how fully the response covers the prompt."""
    return [relevance(*pair) + 10 * fullness(*pair) for pair in zip(prompts, responses, strict=True)]


def fullness(prompt, response):
    """The share of the prompt's content words that the response takes up, times how much it has to say."""
    asked, said = (
        {word[:5] for word in re.findall(r"[a-z]{4,}", text.lower())} for text in (prompt, response)
    )
    coverage = len(asked & said) / len(asked) if asked else 1.0
    return coverage * min(1.0, len(said) / FULL)


@torch.no_grad()
def relevance(prompt, response):
    tokenizer, model = load()
    return model(**tokenizer(prompt, response, truncation=True, return_tensors="pt")).logits.item()


@cache
def load():
    return AutoTokenizer.from_pretrained(RELEVANCE_MODEL), AutoModelForSequenceClassification.from_pretrained(
        RELEVANCE_MODEL
    )
