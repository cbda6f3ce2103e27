"""Options about what is printed, which only the command line has."""

from dataclasses import dataclass

from dpgcli.options import option


@dataclass(frozen=True, kw_only=True)
class Display:
    """What is printed"""

    json: bool = option(False, "Print JSON instead of text.")
    quiet: bool = option(False, "Show no progress, notices or summary.", short="-q")


@dataclass(frozen=True, kw_only=True)
class PromptInput(Display):
    """Reading files"""

    input: str | None = option(
        None,
        "A file of prompts: JSONL, JSON, CSV, TSV, .xlsx, or one prompt a line. - is standard input.",
        "FILE",
        short="-i",
    )
    context: str | None = option(
        None, "A passage for PROMPT, passed on word for word. @FILE reads a file.", "TEXT"
    )
