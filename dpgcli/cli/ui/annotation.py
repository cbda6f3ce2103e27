"""The screen on which a person judges."""

import typer
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.segment import SegmentLines
from rich.table import Table
from rich.text import Text

from dpgcli.cli.ui import terminal
from dpgcli.judge.person import AnnotationSession
from dpgcli.judge.questions import Question

_SCROLL = {"j": 3, "\x1b[B": 3, "k": -3, "\x1b[A": -3, " ": 20, "\x1b[6~": 20, "b": -20, "\x1b[5~": -20}


def annotate(session: AnnotationSession) -> None:
    """Put the open questions until there are none, or the person quits."""
    console, top = terminal.console(), 0
    with console.screen() as screen:
        while True:
            question = session.current
            body = _body(question) if question else Text("That was the last one.")
            lines = console.render_lines(body, console.options.reset_height())
            footer = _footer(session)
            height = max(1, console.height - len(console.render_lines(footer)) - 1)
            top = max(0, min(top, len(lines) - height))
            more = Text("more below: j or space" if top + height < len(lines) else "", "yellow")
            screen.update(Group(SegmentLines(lines[top : top + height], new_lines=True), more, footer))
            try:
                key = typer.getchar()
            except EOFError:
                return
            if key.lower() == "q" or (not question and key in "\r\n"):
                return
            if key.lower() == "u":
                session.undo()
            elif question and key.lower() in question.options:
                session.mark(key.lower())
            top = top + _SCROLL.get(key, 0) if session.current is question else 0


def _body(question: Question) -> RenderableType:
    sides = Table.grid(expand=True)
    for _ in question.panels:
        sides.add_column(ratio=1, overflow="fold")
    sides.add_row(*(_panel(title, text) for title, text in question.panels.items()))
    return Group(_panel("Prompt", question.prompt), sides)


def _panel(title: str, text: str) -> Panel:
    return Panel(Text(terminal.inert(text), overflow="fold"), title=Text(title, "bold"), border_style="dim")


def _footer(session: AnnotationSession) -> Text:
    question = session.current
    options = {key: caption for key, (caption, _) in question.options.items()} if question else {}
    place = f"{session.total - session.left + 1} of {session.total}. {question.asks}" if question else "Done."
    footer = Text(f"{place} ", "bold")
    for key, caption in {**options, "u": "undo", "q": "save and quit"}.items():
        footer.append(f" {key} ", "reverse").append(" " if key == caption else f" {caption}  ", "not bold")
    return footer
