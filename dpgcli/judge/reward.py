"""A reward model as the judge."""

from dpgcli.concurrency import gather
from dpgcli.judge.base import ScoringJudge
from dpgcli.models.base import Model, Request
from dpgcli.models.trace import Trace
from dpgcli.records import Message, Prompt


class RewardJudge(ScoringJudge):
    def __init__(self, model: Model) -> None:
        self.name, self._model = model.name, model

    async def score(self, prompts: list[Prompt], responses: list[str], trace: Trace) -> list[float]:
        async def score_one(prompt: Prompt, response: str) -> float:
            exchange = [
                Message(role="user", content=prompt.transcript()),
                Message(role="assistant", content=response),
            ]
            return (await trace.call("judge", self._model, Request(exchange, typical_tokens=0))).scores[0]

        return await gather(map(score_one, prompts, responses))
