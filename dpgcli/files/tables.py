"""CSV and TSV as spreadsheets export them: any usual delimiter, and perhaps a title above the header."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from dpgcli.files.source import MAX_ROW, Source
from dpgcli.records import Row

TITLE_LINES = 20  # how far down a table's header may be

Rows = Iterator[tuple[int, Row]]
# Whether a row with these field names holds what the reader is after.
Wanted = Callable[[Iterable[str]], bool]


class Header(NamedTuple):
    place: int  # among the lines
    delimiter: str
    names: list[str]

    @property
    def filled(self) -> list[str]:
        return [name for name in self.names if name]


def is_bare(names: list[str]) -> bool:
    return len(names) > 1 and not any(" " in name for name in names)


def _readings(lines: list[str]) -> Iterator[Header]:
    """Each line as a header, with each delimiter."""
    for place, line in enumerate(lines):
        for delimiter in ",;\t|" if len(line) < csv.field_size_limit() else "":
            cells = next(csv.reader([line], delimiter=delimiter), [])
            yield Header(place, delimiter, [cell.strip() for cell in cells])


def find_header(lines: list[str], wanted: Wanted) -> Header | None:
    """The line that names a wanted column."""
    found, widest = [], Counter[str]()
    for header in _readings(lines):
        # Under a line as full as itself it is a row, in which some cell happens to say "Question".
        is_row = 1 < widest[header.delimiter] >= len(header.filled) and not is_bare(header.filled)
        if wanted(header.names) and not is_row:
            found.append(header)
        if f"{header.delimiter} " not in lines[header.place]:  # else it may be a title, in prose
            widest[header.delimiter] = max(widest[header.delimiter], len(header.filled))
    # A title that reads "Question" is not the header when one with several columns follows it.
    several = (header for header in found if is_bare(header.filled))
    return next(several, max(found, key=lambda header: (-header.place, len(header.names)), default=None))


def _likely_header(lines: list[str]) -> Header:
    """The first of the fullest lines of the commonest shape, so that an error can list the real columns."""
    readings = [header for header in _readings(lines) if header.filled]
    shapes = Counter((header.delimiter, len(header.names)) for header in readings if len(header.names) > 1)
    for shape, count in shapes.most_common(1):
        if count > 1 or len(lines) == 1:
            alike = (header for header in readings if (header.delimiter, len(header.names)) == shape)
            return max(alike, key=lambda header: len(header.filled))
    return readings[0] if readings else Header(0, ",", [])


def read_table(source: Source, lines: Iterator[str], wanted: Wanted) -> Rows:
    csv.field_size_limit(MAX_ROW)
    head = list(islice(lines, TITLE_LINES if source.suffix in (".csv", ".tsv") else 1))
    head += [] if head[-1].strip() else list(islice(lines, TITLE_LINES))
    start, delimiter, names = find_header(head, wanted) or _likely_header(head)
    if len(names) == 1:
        delimiter = "\0"  # in a lone column, commas are text
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise source.error(start + 1, f"two columns are named {name!r}. Rename one")
    keys = [name or f"column {index}" for index, name in enumerate(names, 1)]
    body = chain(head[start + 1 :], lines)
    reader = csv.reader(body, delimiter=delimiter, strict=True, skipinitialspace=True)
    number = start + 2
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells[len(names) :]):
                cause = f"{len(cells)} cells under {len(names)} columns. Quote text that holds {delimiter!r}"
                raise source.error(number, cause)
            if any(cells) and cells != names:
                cells += [""] * (len(names) - len(cells))
                row = zip(keys, names, cells, strict=False)
                yield number, {key: cell for key, name, cell in row if name or cell}
            number = start + 2 + reader.line_num
    except csv.Error as error:
        if "limit" in str(error):
            raise source.too_long(number) from None
        cause = 'a quotation mark is not closed where its cell ends. Inside a quoted cell, write " as ""'
        raise source.error(number, cause) from None
