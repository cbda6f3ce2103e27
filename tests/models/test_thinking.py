import pytest

from dpgcli.models.base import Request
from dpgcli.models.thinking import remove_thinking


@pytest.mark.parametrize(
    ("prompt", "reply", "answer"),
    [
        ("q", "<thi", ""),
        ("q", "\n<think>a</think> <think>b</think>c", "c"),
        ("q", "Close it with `</think>`.", "Close it with `</think>`."),
        ("q", "Write <think> and </think> around it.", "Write <think> and </think> around it."),
        ("What is </think>?", "The tag </think> ends it.", "The tag </think> ends it."),
        ("What is </think>?", "hmm\n</think>\nA tag.", "A tag."),
        ("q", "    return 1\n", "    return 1"),
        ("q", " Yes", "Yes"),
        ("q", "<thought>a</thought>b", "b"),
        ("Put your plan in <thought> tags", "<thought>a</thought>b", "<thought>a</thought>b"),
        ("q", "[THINK]a[/THINK]b", "b"),
        ("q", "<|channel>thought\na<channel|>b", "b"),
        ("q", "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b", "b"),
        ("q", "<|channel|>final<|message|>b<|return|>", "b"),
        ("q", "<|channel|>analysis<|message|>still going", ""),
    ],
)
def test_only_thinking_is_removed(prompt, reply, answer):
    assert remove_thinking(reply, Request([{"role": "user", "content": prompt}])) == answer
