"""A model's Markdown, rendered with nothing hidden or dropped."""

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown
from rich.segment import SegmentLines

from dpgcli.cli.ui.terminal import inert

# Each of these rules would make some text vanish: <tags>, LaTeX's backslashes, [1]: definitions.
_PARSER = (
    MarkdownIt("commonmark", {"html": False})
    .enable("table")
    .disable(["escape", "entity", "reference", "image"])
)


def rendered(text: str) -> Markdown:
    markdown = Markdown("", hyperlinks=False)
    markdown.parsed = _PARSER.parse(inert(text))
    for token in markdown.parsed:
        for child in token.children or ():
            if child.type == "softbreak":  # a poem keeps its lines
                child.type = "hardbreak"
    return markdown


class Tail:
    """The last screenful of a text that is still arriving."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = console.render_lines(rendered(self._text), options.reset_height(), pad=False)
        yield SegmentLines(lines[-max(1, console.height - 3) :], new_lines=True)
