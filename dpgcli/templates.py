"""Every text that dpg sends to a model.

DERIVE, EXAMPLE and WITH_EXAMPLE are from Li, Du, Hu, Wan and Gao, "Self-Instructed Derived Prompt
Generation Meets In-Context Learning" (arXiv 2409.01552).
JUDGE_SYSTEM and JUDGE, which that paper uses, and the markers in REFERENCE are MT-bench's
(Zheng et al., 2023; FastChat, Apache-2.0).
"""

import re

DERIVE = (
    "### Instruction: Please provide a more comprehensive, easily understandable, and answerable version "
    "of the following question. Ensure that necessary contextual information is added during the rewrite, "
    "but do not limit the understanding and response to the question. Avoid confining the question to just "
    "a few aspects, allowing the responder to think from multiple angles. Only return the refined question "
    "and do not explain. Here is my original question:\n\n"
    "### Question: {prompt}"
)

# Small models answer the question unless their reply is started for them. The open quotation mark
# keeps them to a question, and its partner shows where the rewrite ends.
DERIVE_START = '### Refined Question: "'

EXAMPLE = "### Question: {derived_prompt}\n\n### Response: {derived_response}\n\n"
WITH_EXAMPLE = (
    "Given the above Question and Response as an example, emulate the way it responds to the question "
    "to reply to the following question:\n\n"
    "### Question: {prompt}"
)
WITH_EXAMPLES = (
    "Given the above Questions and Responses as examples, emulate the way they respond to the questions "
    "to reply to the following question:\n\n"
    "### Question: {prompt}"
)

# In the manner of BPO (Cheng et al., 2023) and PAS (Zheng et al., 2024), whose own models are fine-tuned.
BPO = (
    "### Instruction: Rewrite the prompt below so that it gets a more helpful answer from an assistant. "
    "Keep its task and every requirement in it. Do not answer it. Return only the new prompt.\n\n"
    "### Prompt: {prompt}"
)
BPO_START = '### New Prompt: "'

PAS = (
    "### Instruction: Write a supplement to the prompt below: about 30 words of general hints on how to "
    "approach it and what a good answer attends to. Do not answer it or repeat it. "
    "Return only the supplement.\n\n"
    "### Prompt: {prompt}"
)
PAS_START = '### Supplement: "'

DETAILED = "{prompt}\n\nPlease give a thorough, detailed and well-organised answer."

# After Self-Refine (Madaan et al., 2023). Both continue the conversation that holds the answer.
FEEDBACK = "Review your answer. Say briefly what in it is wrong, missing or unclear. Do not rewrite it yet."
REFINE = "Now answer my original request again, improved by that review. Give only the new answer."

JUDGE_SYSTEM = (
    "Please act as an impartial judge and evaluate the quality of the responses provided by two AI "
    "assistants to the user question displayed below. You should choose the assistant that follows the "
    "user's instructions and answers the user's question better. Your evaluation should consider factors "
    "such as the helpfulness, relevance, accuracy, depth, creativity, and level of detail of their "
    "responses. Begin your evaluation by comparing the two responses and provide a short explanation. Avoid "
    "any position biases and ensure that the order in which the responses were presented does not influence "
    "your decision. Do not allow the length of the responses to influence your evaluation. Do not favor "
    "certain names of the assistants. Be as objective as possible. After providing your explanation, output "
    'your final verdict by strictly following this format: "[[A]]" if assistant A is better, "[[B]]" if '
    'assistant B is better, and "[[C]]" for a tie.'
)
JUDGE = (
    "[User Question]\n{prompt}\n\n{reference}"
    "[The Start of Assistant A's Answer]\n{answer_a}\n[The End of Assistant A's Answer]\n\n"
    "[The Start of Assistant B's Answer]\n{answer_b}\n[The End of Assistant B's Answer]"
)
JUDGE_START = "Final verdict: [["
REFERENCE = "[The Start of Reference Answer]\n{reference}\n[The End of Reference Answer]\n\n"
REFERENCE_SYSTEM = " A correct reference answer is given. Check both responses against it before you decide."

RUBRIC_SYSTEM = (
    "You are an impartial rater. Read the material, and answer each question about it:\n{questions}\n\n"
    "Explain briefly, then end with one line for each question, in this form:\n{form}"
)
RUBRIC = "[User Question]\n{prompt}\n\n[The Start of {title}]\n{text}\n[The End of {title}]"

# The paper's reward model was trained on this wrapping of the prompt.
HELPFUL_REWARD = "\n\nHuman: {prompt} \n\nAssistant:"


def fill(template: str, **values: str) -> str:
    """Fill the named {fields} in one pass, so that braces in the values, and all others, stay text."""
    return re.sub(r"\{(\w+)\}", lambda field: values.get(field[1], field[0]), template)
