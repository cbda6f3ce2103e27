"""A report in Markdown."""

import re

from dpgcli.report.headlines import sentences
from dpgcli.report.results import Report
from dpgcli.report.tables import tables

# What could start markup, a link or a mention; and, at the start, a list.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$@!]|:(?=//)|(?<=www)\.|^[-+=](?=\s|[-+=])|(?<=^\d)[.)](?=\s)")


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def as_markdown(report: Report) -> str:
    blocks = [_text(sentence) for sentence, _ in sentences(report)]
    for table in tables(report):
        head, *body = (f"| {' | '.join(map(_text, row))} |" for row in (table.columns, *table.rows))
        rule = f"|---{'|--:' * (len(table.columns) - 1)}|"
        blocks += [
            f"### {_text(table.title)}",
            "\n".join([head, rule, *body]),
            _text(table.note or table.legend),
        ]
    return "\n\n".join(filter(None, blocks)) + "\n"
