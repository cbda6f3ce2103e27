"""The second look at a request that the policy called open."""

import asyncio
from dataclasses import dataclass, field

import pytest

from dpgcli.errors import CallFailed
from dpgcli.methods import templates
from dpgcli.methods.rewriter import SORTING_STYLE, Rewriter
from dpgcli.models.base import Reply, Sampling
from dpgcli.records import Prompt

REWRITE = "Write a riddle about tea, with a twist at its end."
OPEN = f' open\n### Rules: none\n### Refined Question: "{REWRITE}"'


@dataclass
class Policy:
    """Its first reply is `says`, and it then answers Yes only to the question named `sees`."""

    says: str = OPEN
    sees: str | None = None
    name: str = "HuggingFaceTB/SmolLM3-3B"
    gives_logprobs: bool = True
    requests: list = field(default_factory=list)

    async def complete(self, request, on_text=None):
        self.requests.append(request)
        is_seen = self.sees and templates.KIND_QUESTIONS[self.sees] in request.messages[0]["content"]
        return Reply(self.says, scores=[-0.1, -4.0] if is_seen else [-4.0, -0.1])


def derive(policy):
    rewriter = Rewriter(policy, SORTING_STYLE, Sampling(), guarded=True)
    return asyncio.run(rewriter(Prompt(id="1", prompt="Write a riddle about tea.")))


@pytest.mark.parametrize(
    ("sees", "kind"), [("rule", "format"), ("code", "code"), ("given text", "format"), ("notation", "format")]
)
@pytest.mark.parametrize("says", [OPEN, " open"], ids=["rewritten", "not rewritten"])
def test_an_overlooked_kind_is_answered_plainly(sees, kind, says):
    row = derive(Policy(says, sees))
    assert (row.fallback, row.derived_prompt) == (kind, None)


def test_an_open_request_keeps_its_rewrite():
    row = derive(Policy())
    assert (row.fallback, row.derived_prompt) == (None, REWRITE)
    assert [call.step for call in row.calls] == ["derive", *["sort"] * 4]


@pytest.mark.parametrize(
    "changes", [{"says": " code"}, {"gives_logprobs": False}, {"name": "another/model"}], ids=str
)
def test_no_call_is_added_for_an_exact_request_a_server_or_an_unmeasured_model(changes):
    policy = Policy(sees="rule", **changes)
    assert derive(policy).fallback != "format" and len(policy.requests) == 1


def test_a_check_that_fails_is_recorded_like_a_rewrite_that_fails():
    class Failing(Policy):
        async def complete(self, request, on_text=None):
            if request.choices:
                raise CallFailed("the check failed")
            return await super().complete(request)

    row = derive(Failing())
    assert (row.error, row.derived_prompt) == ("the check failed", None)
