import pytest

from dpgcli.models.base import Request
from dpgcli.models.thinking import answer_of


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
    ],
)
def test_only_thinking_is_removed(prompt, reply, answer):
    assert answer_of(reply, Request([{"role": "user", "content": prompt}])) == answer
