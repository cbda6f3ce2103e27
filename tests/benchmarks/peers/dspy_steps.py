"""The method's three steps in DSPy: URL PROMPTS."""

import json
import sys
from pathlib import Path

import dspy


class Steps(dspy.Module):
    def __init__(self):
        self.derive, self.demonstrate = dspy.Predict("question -> reply"), dspy.Predict("derived -> reply")
        self.answer = dspy.Predict("derived, example, question -> reply")

    def forward(self, question):
        derived = self.derive(question=question).reply
        return self.answer(
            derived=derived, example=self.demonstrate(derived=derived).reply, question=question
        )


dspy.configure(
    lm=dspy.LM("openai/m", api_base=sys.argv[1], api_key="unused", model_type="chat", cache=False),
    disable_history=True,
)
lines = Path(sys.argv[2]).read_text().strip().split("\n")
examples = [dspy.Example(question=json.loads(line)).with_inputs("question") for line in lines]
assert all(Steps().batch(examples, num_threads=16, disable_progress_bar=True))
