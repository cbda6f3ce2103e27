"""The two instructions that are learnt, and the fixed text around them that holds the user's prompt."""

from dpgcli.methods import templates
from dpgcli.methods.rewriter import Style, split_template

# The text of each instruction by its name. "rewrite" is the policy's, and "answer" is the final step's.
Instructions = dict[str, str]

_HEADING = "### Instruction: "


def instructions_of(style: Style) -> Instructions:
    """The instructions in `style`. The final step's comes first, so the search starts with it."""
    return {"answer": _split(_closing(style))[1], "rewrite": _split(style.template)[1]}


def with_instructions(style: Style, instructions: Instructions) -> Style:
    """`style` with other instructions in its frames. No text can displace the prompt."""
    return style._replace(
        template=_replace(style.template, instructions["rewrite"]),
        closing=_replace(_closing(style), instructions["answer"]),
    )


def _closing(style: Style) -> str:
    return style.closing or templates.WITH_EXAMPLE


def _replace(template: str, instruction: str) -> str:
    heading, _, rest = _split(template)
    return f"{heading}{instruction}\n\n{rest}" if instruction else rest


def _split(template: str) -> tuple[str, str, str]:
    """A template's heading, its instruction, and the rest from the paragraph that holds the prompt."""
    instruction, rest = split_template(template)
    heading = _HEADING if instruction.startswith(_HEADING) else ""
    return heading, instruction.removeprefix(heading).removesuffix("\n\n"), rest
