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


def _open(question: str, derived: str) -> str:
    return f'{question}\n### Kind: open\n### Rules: none\n### Refined Question: "{derived}"'


def _exact(question: str, kind: str) -> str:
    return f"{question}\n### Kind: {kind}"


def _with_rules(question: str, rules: str) -> str:
    return f"{question}\n### Kind: open\n### Rules: {rules}"


# The default. It is DERIVE after a first step, in which the policy says what kind of request it has. The
# examples keep a small policy to the form, and to the user's language. It notices a rule such as "under
# 300 words" far more often when it has to quote one than when it only has to name a kind.
_SORTING_EXAMPLES = [
    _open(
        "¿Por qué el mar es salado?",
        "¿Por qué el mar es salado, de dónde procede la sal y por qué unos mares son más salados que otros?",
    ),
    _with_rules(
        "Write a poem about autumn. It must have three parts, and must not contain the letter z.",
        '"three parts", "must not contain the letter z"',
    ),
    _exact("Wie sortiere ich ein Array in Java?", "code"),
    _exact("Fix the grammar of this sentence.\n\nHe go home early.", "format"),
    _open("什么是黑洞？", "什么是黑洞，它是怎样形成的，科学家又是如何观测到它的？"),
    _exact("Show that the square of an odd number is odd.", "maths"),
    _with_rules("Write an article of at least 500 words on beekeeping.", '"at least 500 words"'),
    _open(
        "List some things to see in Lisbon.",
        "List some things to see in Lisbon, saying what makes each worth a visit and whom it suits.",
    ),
    _exact("Is this review happy or angry?\n\nThe soup was cold.", "format"),
    _exact("A shirt costs 20 euros after a 20% discount. What did it cost before?", "maths"),
    _open(
        "Какую базу данных выбрать для блога?",
        "Какую базу данных выбрать для блога, чем различаются основные варианты и от чего зависит выбор?",
    ),
    _exact("I need a bash script that renames my photos by date.", "code"),
    _with_rules("Réponds par un seul mot : de quelle couleur est le ciel ?", '"un seul mot"'),
    _open(
        "Write a note to thank my neighbour.",
        "Write a warm note to thank my neighbour, with a specific reason for my thanks.",
    ),
    _exact("Sort these into fruit and vegetables: pear, leek, plum", "format"),
]
SORT_AND_DERIVE = (
    "### Instruction: Say which kind of request my question is.\n"
    "- maths: it asks for a calculation, a proof or the solution of a puzzle.\n"
    "- code: it asks you to write or change source code, a script, a query or a command.\n"
    "- format: it asks to translate, correct, reword, extract or classify something that it gives.\n"
    "- open: it asks for an explanation, advice, ideas, a list, a plan or a piece of writing, on any "
    "subject.\n"
    "If it is open, quote any rule that it sets for the length, layout, capital letters, punctuation or "
    "exact words of the answer, or write none. Only if there is none, go on to provide a more comprehensive, "
    "easily understandable, and answerable version of it, in its own language. Ensure that necessary "
    "contextual information is added during the rewrite, but do not limit the understanding and response to "
    "the question. Do not answer it and do not explain.\n\n<examples>\n"
    + "\n\n".join(f"Example: {example}" for example in _SORTING_EXAMPLES)
    + "\n</examples>\n\nThose were only examples. Is my question maths, code, format or open?\n\n"
    "### Question: {prompt}"
)
SORT_START = "### Kind:"

KIND_CHECK = "<request>\n{prompt}\n</request>\n\n{question} Reply Yes or No."
KIND_QUESTIONS = {
    "rule": "Does this request give an explicit formatting rule for the response, such as exact words or "
    "symbols to include, avoid or repeat?",
    "code": "Does this request ask for source code, a script or a query to be written?",
    "given text": "Is this request a task of classifying, translating, summarising or editing something that "
    "it gives?",
    "notation": "Does this request explicitly ask for a table, or for a notation such as JSON or emojis?",
}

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

# A derived prompt as a guide to the original. A responder that can be handed its own thinking gets THOUGHT
# there. Any other gets GUIDED, which has no words of its own that could change the answer's language.
THOUGHT = (
    "A fuller way to put this request: {derived_prompt}\n\n"
    "I should give an accurate, specific and complete answer to exactly what was asked, in the user's "
    "language, making each point once."
)
GUIDED = "{derived_prompt}\n\n{prompt}"

REPHRASE = (
    "### Instruction: Ask the question below again in other words, in its own language. Keep every fact, "
    "number and condition in it. Do not answer it. Return only the new question.\n\n"
    "### Question: {prompt}"
)
REPHRASE_START = '### Rephrased Question: "'
IN_OTHER_WORDS = "{prompt}\n\nIn other words: {derived_prompt}"
WORK_IT_OUT = '{prompt}\n\nWork it out step by step, and end with a line that starts with "Answer:".'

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
# Shown to a policy that says what kind of request it has.
SYSTEM = "### Rules for every answer, whose limits on length or form count too:\n\n{system}\n\n"
