"""The texts that are sent to a judge.

JUDGE_SYSTEM with VIRTUES, JUDGE and the markers in REFERENCE are MT-bench's (Zheng et al., 2023; FastChat,
Apache-2.0), which the paper uses.
"""

JUDGE_SYSTEM = (
    "Please act as an impartial judge and evaluate the quality of the responses provided by two AI "
    "assistants to the user question displayed below. You should choose the assistant that follows the "
    "user's instructions and answers the user's question better. {standard} "
    "Begin your evaluation by comparing the two responses and provide a short explanation. Avoid "
    "any position biases and ensure that the order in which the responses were presented does not influence "
    "your decision. Do not allow the length of the responses to influence your evaluation. Do not favor "
    "certain names of the assistants. Be as objective as possible. After providing your explanation, output "
    'your final verdict by strictly following this format: "[[A]]" if assistant A is better, "[[B]]" if '
    'assistant B is better, and "[[C]]" for a tie.'
)
VIRTUES = (
    "Your evaluation should consider factors such as the helpfulness, relevance, accuracy, depth, "
    "creativity, and level of detail of their responses."
)
CRITERIA = "Judge by these criteria, and by no others:\n\n{criteria}\n\n"
JUDGE = (
    "[User Question]\n{prompt}\n\n{reference}"
    "[The Start of Assistant A's Answer]\n{answer_a}\n[The End of Assistant A's Answer]\n\n"
    "[The Start of Assistant B's Answer]\n{answer_b}\n[The End of Assistant B's Answer]"
)
JUDGE_START = "Final verdict: [["
REFERENCE = "[The Start of Reference Answer]\n{reference}\n[The End of Reference Answer]\n\n"
REFERENCE_SYSTEM = " A correct reference answer is given. Check both responses against it before you decide."

TRANSCRIPTS_SYSTEM = " Each answer comes with that assistant's own earlier turns. Judge only its last turn."

RUBRIC_SYSTEM = (
    "You are an impartial rater. Read the material, and answer each question about "
    "it:\n{questions}\n\n{criteria}"
    "Explain briefly, then end with one line for each question, in this form:\n{form}"
)
RUBRIC = "[User Question]\n{prompt}\n\n{reference}[The Start of {title}]\n{text}\n[The End of {title}]"
