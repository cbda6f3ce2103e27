"""A model's Markdown on a terminal: styled, but never changed, hidden or renumbered.

A Markdown parser would show `2*3*4` as `234`, and renumber a list of years. So the text is styled line by
line and stays as it is. Only three marks are taken out: a heading's hashes, the asterisks around bold words,
and the backticks around inline code. No pattern looks past its own next mark, so the time is linear.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.segment import SegmentLines
from rich.text import Text

from dpgcli.cli.ui.terminal import inert

_CODE = "cyan"
_WIDEST_ALIGNED_TABLE = 120  # cells

_FENCE = re.compile(r"\s*+(`{3,}+|~{3,}+)([^`]*)")
_HEADING = re.compile(r"(#{1,6}) (?=.*[^\W\d_])")
_MARKER = re.compile(r"\s*+(?:[-*+>]|\d{1,9}[.)])(?= )")
_INLINE = re.compile(
    r"(?<![^\s(\[|])(?:"
    r"`(?P<code>[^`\s][^`]*+)(?<!\s)`(?![\w`])"
    # Between two ** that are powers there is another operator, or a space inside one of them.
    r"|(?<!\[)(?<!\()\*\*(?P<bold>\w[^*`+=/^<>|\\]*+)(?<![\s(\[])\*\*(?![^\s.,:;!?|])"
    r"|(?P<emphasis>\*{1,2}[^*\s][^*`]*+(?<!\s)\*{1,2})(?![\w*])"
    r")"
)
_TABLE_RULE = re.compile(r"[\s|:]*+-[-\s|:]*+")
_CELL = re.compile(r"(?:`[^`]*+`|\\\||[^|])*+\|?")


def rendered(text: str) -> Group:
    return Group(*_styled_lines(text))


class Tail:
    """The last screenful of a text that is still arriving."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        height = max(1, console.height - 3)
        last = Group(*list(_styled_lines(self._text))[-height:])
        lines = console.render_lines(last, options.reset_height(), pad=False)
        yield SegmentLines(lines[-height:], new_lines=True)


def _styled_lines(text: str) -> Iterator[Text]:
    for is_code, block in groupby(_mark_code(inert(text).expandtabs(4).split("\n")), lambda line: line[0]):
        lines = [line for _, line in block]
        if is_code:
            yield from (Text(line, "dim" if _FENCE.fullmatch(line) else _CODE) for line in lines)
        else:
            yield from _prose(lines)


def _mark_code(lines: list[str]) -> Iterator[tuple[bool, str]]:
    """Each line, and whether it belongs to a fenced block."""
    opening = None
    for line in lines:
        fence = _FENCE.fullmatch(line)
        yield bool(opening or fence), line
        if fence and not opening:
            opening = fence[1]
        elif fence and opening and fence[1].startswith(opening) and not fence[2].strip():
            opening = None


def _prose(lines: list[str]) -> Iterator[Text]:
    for is_table, places in groupby(range(len(lines)), lambda at: lines[at].startswith("|")):
        if is_table:
            yield from _table([lines[at] for at in places])
        else:
            yield from (_line(lines[at], not "".join(lines[at + 1 : at + 2]).strip()) for at in places)


def _line(line: str, ends_paragraph: bool) -> Text:
    if heading := _HEADING.match(line):
        # One hash directly above more text may start a comment in code that has no fence.
        is_plainly_a_heading = ends_paragraph or len(heading[1]) > 1
        return _inline(line[heading.end() :] if is_plainly_a_heading else line, "bold underline")
    marker = _MARKER.match(line)
    if line.startswith("    ") and not marker:  # it may be code
        return Text(line)
    styled = _inline(line)
    styled.stylize("yellow", 0, marker.end() if marker else 0)
    return styled


def _inline(line: str, style: str = "") -> Text:
    styled, done = Text(style=style), 0
    for found in _INLINE.finditer(line):
        styled.append(line[done : found.start()])
        if emphasis := found["emphasis"]:
            styled.append(emphasis, "bold" if emphasis.startswith("**") else "italic")
        else:
            styled.append(found["code"] or found["bold"], _CODE if found["code"] else "bold")
        done = found.end()
    return styled.append(line[done:])


def _table(lines: list[str]) -> list[Text]:
    """The rows with their columns lined up, by adding spaces, if they are regular and narrow enough."""
    rows = [[_inline(cell) for cell in _CELL.findall(line.rstrip()) if cell] for line in lines]
    if len({len(row) for row in rows}) == 1:
        widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*rows, strict=True)]
        if sum(widths) <= _WIDEST_ALIGNED_TABLE:
            rows = [[_padded(cell, width) for cell, width in zip(row, widths, strict=True)] for row in rows]
    return [
        Text.assemble(*row, style="dim" if _TABLE_RULE.fullmatch(line) else "")
        for row, line in zip(rows, lines, strict=True)
    ]


def _padded(cell: Text, width: int) -> Text:
    if not cell.plain.endswith("|"):
        return cell
    return Text.assemble(cell[:-1], " " * (width - cell_len(cell.plain)), "|")
