"""The texts that the methods send to the policy and the responder.

DERIVE, EXAMPLE and WITH_EXAMPLE are from Li, Du, Hu, Wan and Gao, "Self-Instructed Derived Prompt
Generation Meets In-Context Learning" (arXiv 2409.01552).
"""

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

# Shown to the policy, before a prompt that has earlier turns.
HISTORY = (
    "### Conversation so far:\n\n{history}\n\n"
    "The question below is the user's next message. Your version must make sense without the "
    "conversation.\n\n"
)
