"""Input past a limit is refused in little memory, however much of it there is, and input below it is read."""

import json

import pytest

from dpgcli.files.prompts import Prompts
from dpgcli.files.source import MAX_ROW, Source
from dpgcli.settings import InputOptions

ENDLESS = {
    "a line": ("yes a | tr -d '\\n'", "for one line or row"),
    "a row": ("""printf '{"prompt": "'; yes a | tr -d '\\n'""", "for one line or row"),
    "a cell": ("""printf 'id,prompt\\n1,"'; yes aaaaaaaaaaaaaaaa""", "for one line or row"),
    "an array": ("""echo '['; yes '"a",'""", "Use JSONL"),
    "nesting": ("""printf '{"a":%.0s' $(seq 100000); echo""", "nested deeper"),
}


@pytest.mark.parametrize(("writer", "message"), ENDLESS.values(), ids=ENDLESS)
def test_endless_input_is_refused_under_a_memory_cap(dpg, server, writer, message):
    result = dpg.shell(f"ulimit -v 1500000; dpg ask -i - < <({writer})", code=2)
    assert message in result.err and not server.seen


def test_an_array_on_one_line_may_be_longer_than_a_row(tmp_path):
    prompts = [f"{n} {'é' * (MAX_ROW // 8)}" for n in range(9)]
    (tmp_path / "q.json").write_text(json.dumps(prompts, ensure_ascii=False), encoding="utf-8")
    with Source(str(tmp_path / "q.json")) as source:
        rows = Prompts(source, InputOptions())
        assert [row.prompt for row in rows] == [row.prompt for row in rows] == prompts
