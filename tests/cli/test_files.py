"""Users' files, through the command."""

import json

import pytest

A, B = "Describe tea, briefly", 'Say "hi";\nthen go'
CSV = 'id,prompt\n1,"Describe tea, briefly"\n2,"Say ""hi"";\nthen go"\n'
ROWS = [{"id": 1, "prompt": A}, {"id": 2, "prompt": B}]
JSONL = "".join(f"{json.dumps(row)}\n" for row in ROWS)


def plain(dpg, name, *args, code=0):
    return dpg("ask", "-i", name, "--method", "original", *args, code=code)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.jsonl", JSONL),
        ("q.jsonl", "\ufeff\r\n" + JSONL.replace("\n", "\r\n\r\n").rstrip()),
        ("q.json", JSONL),
        ("q.txt", JSONL),
        ("q.json", json.dumps(ROWS)),
        ("q.jsonl", json.dumps(ROWS, indent=2)),
        ("q", "\n".join(json.dumps(row, indent=2) for row in ROWS)),
        ("q.csv", CSV),
        ("q", CSV),
        ("q.csv", CSV.replace("1,", "1.0,")),
        ("q.CSV", "\ufeff" + CSV.replace("\n", "\r\n").rstrip()),
        ("q.csv", f"Support questions, March\n\n{CSV},\n"),
        ("q.csv", f"Prompt\n{CSV}"),
        ("q.csv", 'sep=;\n ID ; Prompt \n1;Describe tea, briefly\n2;"Say ""hi"";\nthen go"'),
        ("q.tsv", 'id\tprompt\n1\tDescribe tea, briefly\n2\t"Say ""hi"";\nthen go"'),
    ],
)
def test_formats_read_alike(dpg, name, content):
    rows = plain(dpg, dpg.write(name, content)).rows
    assert [(row["id"], row["prompt"], row.get("meta")) for row in rows] == [("1", A, None), ("2", B, None)]


@pytest.mark.parametrize("name", ["q.txt", "q.csv"])
def test_a_prompt_a_line(dpg, name):
    header = "question\n" if name == "q.csv" else ""
    rows = plain(dpg, dpg.write(name, f'{header}{{"a": 1}}\r\n\r\n{A}\r\n[1] is what?')).rows
    assert [row["prompt"] for row in rows] == ['{"a": 1}', A, "[1] is what?"]


@pytest.mark.parametrize("text", ["Two\nlines", "[1, 2] sorted?", "{x} means what?"])
def test_piped_text_is_one_prompt(dpg, text):
    assert dpg("ask", "--method", "original", stdin=f"{text}\n").out == f"Plain: {text}\n"


def test_field_names(dpg):
    user = [{"role": "user", "content": "p"}]
    rows = [
        {"Prompt ": "p", "text": "other", " ID": "a"},
        {"INSTRUCTION": "p", "input": "passage", "question_id": "b", "output": "old"},
        {"question": "p", "Context": "passage", "uid": "c"},
        {"text": "p", "idx": "d"},
        {"turns": ["p"], "key": "e"},
        {"body": {"messages": user}, "custom_id": "f"},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": "p"}]}], "id": "g"},
        {"input": "p", "id": "h"},
    ]
    got = plain(dpg, dpg.write("q.jsonl", rows)).rows
    assert [(row["id"], row["prompt"]) for row in got] == [(name, "p") for name in "abcdefgh"]
    assert [row.get("context") for row in got] == [None, "passage", "passage", *[None] * 5]
    assert [row.get("meta") for row in got] == [{"text": "other"}, {"output": "old"}, *[None] * 6]


@pytest.mark.parametrize(
    ("name", "content"), [("q.jsonl", [{"n": 1, "Ticket": "p"}]), ("q.csv", "n;Ticket\n1;p")]
)
def test_an_unknown_field_is_listed_and_can_be_named(dpg, name, content):
    assert (
        "'n', 'Ticket'. Name the right one with --field" in plain(dpg, dpg.write(name, content), code=2).err
    )
    assert plain(dpg, name, "--field", "ticket").row["prompt"] == "p"


@pytest.mark.parametrize(
    "title", ["", "Open tickets;;\r\n;;\r\n", "Exported by;Support;\r\n", "Tickets; all\r\n"]
)
def test_a_cell_that_says_question_is_not_the_header(dpg, title):
    rows = "Ticket ID;Type;What they wrote\nT-1;Incident;Is it down?\nT-2;Question;Is it up?\nT-3;Task;Why"
    tickets = dpg.write("tickets.csv", title + rows)
    assert "The fields are: 'Ticket ID', 'Type', 'What they wrote'" in dpg("ask", "-i", tickets, code=2).err
    asked = dpg("derive", "-i", tickets, "--field", "what they wrote").rows
    assert [row["prompt"] for row in asked] == ["Is it down?", "Is it up?", "Why"]


def test_conversations(dpg, server):
    talk = [("system", "Be kind."), ("human", "Hi"), ("gpt", "Hello"), ("human", "And you?"), ("gpt", "Fine")]
    rows = [
        {"conversations": [{"from": who, "value": text} for who, text in talk]},
        {"turns": ["Describe tea", "Shorter"]},
    ]
    result = dpg.shell(f"dpg derive -i {dpg.write('q.jsonl', rows)} | dpg ask --concurrency 1")
    first, second = result.rows
    assert (first["prompt"], first["system"], first["response"]) == (
        "And you?",
        "Be kind.",
        "Final: And you?",
    )
    assert any("User: Hi\n\nAssistant: Hello" in seen.text for seen in server.seen if seen.step == "derive")
    sent = next(seen.body["messages"] for seen in server.seen if seen.step == "final")
    assert [message["role"] for message in sent] == ["system", "user", "assistant", "user"]
    assert (first["meta"], second["meta"]) == tuple(rows)
    assert second["response"] == "Final: Describe tea" and "Only the first turn" in result.err


def test_an_earlier_answer_travels_under_meta(dpg):
    row = dpg.shell("dpg ask --json 'Describe tea' | dpg ask --method original").row
    assert (row["response"], row["meta"]["response"]) == ("Plain: Describe tea", "Final: Describe tea")


def test_line_separators_and_lone_surrogates_are_unharmed(remote):
    prompt = "Describe a\u2028b\x85c\ud83d d"
    remote.write("q.jsonl", '{"prompt": "Describe a\u2028b\x85c\\ud83d d"}')
    result = remote.shell("dpg derive -i q.jsonl | dpg ask")
    assert result.row["prompt"] == prompt and len(result.out.splitlines()) == 1
    assert remote("derive", "-i", remote.write("q.txt", prompt[:-3])).row["prompt"] == prompt[:-3]


def test_ids(dpg):
    rows = [{"id": 0, "prompt": "a"}, {"id": 1.0, "prompt": "a"}, {"prompt": "a"}, {"prompt": "a"}]
    zero, one, made, repeat = (row["id"] for row in plain(dpg, dpg.write("q.jsonl", rows)).rows)
    assert (zero, one, repeat) == ("0", "1", f"{made}-2")
    assert dpg("derive", "a", "--json").row["id"] == made


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "q.jsonl",
            '{"id":1,"prompt":"a"}\n\n{"id":"1","prompt":"b"}',
            "line 3: the id '1' is also on line 1",
        ),
        ("q.jsonl", '{"prompt": "a"}\n' * 9999 + '{"prompt": "a', "line 10000: not valid JSON"),
        ("q.jsonl", '{"prompt": " "}', "line 1: the prompt ('prompt') is empty"),
        ("q.jsonl", '{"v": 2, "id": "1", "prompt": "a", "calls": []}', "a newer dpg"),
        ("q.json", '[\n{"prompt": "a"},\n\n{"prompt": 3}]', "line 4: 'prompt' must be text"),
        ("q.json", '[{"prompt": "a"},', "never closed"),
        ("q.csv", "prompt\nfine\ncafé".encode("cp1252"), "line 3: not UTF-8"),
        ("q.csv", "id,prompt\n1,Tea, please", "line 2: 3 cells under 2 columns"),
        ("q.csv", 'id,prompt\n1,"Tea\n2,Coffee', "line 2: a quotation mark"),
        ("q.csv", "prompt,prompt\na,b", "two columns are named"),
        ("q.txt", "\n\n", "holds no prompts"),
        ("q.txt", lambda: "x" * (2**24 + 1), "longer than the limit"),
        ("q.csv", lambda: 'prompt\n"' + ("x" * 1023 + "\n") * 17_000, "longer than the limit"),
        ("q.jsonl", '{"prompt": "a", "x": ' + "[" * 101 + "]" * 101 + "}", "nested deeper"),
        ("q.jsonl", '{"x": ' + "[" * 200_000, "nested deeper"),
        ("q.json", "[" * 200_000, "nested deeper"),
    ],
    ids=lambda value: str(value)[:24] if isinstance(value, str) else "",
)
def test_bad_input_is_refused_before_any_call(dpg, server, name, content, message):
    dpg.write(name, content() if callable(content) else content)
    result = dpg.shell(f"ulimit -v 1000000; dpg ask -i {name}", code=2)
    assert name in result.err and message in result.err
    assert not server.seen and not result.out


AWKWARD = (
    '{"a": 1} {answer_b} {prompt} \\frac{1}{2} \\(x\\) [bold] [/x] <script> &amp; \x1b]0;title\x07\x9b2J'
)


def test_awkward_text_stays_text(dpg, server):
    row = dpg("ask", AWKWARD, "--json", "--no-guard").row
    assert row["response"] == f"Final: {AWKWARD}" and server.seen[-1].text.count(AWKWARD) == 3
    terminal = dpg.terminal("ask", AWKWARD, "--no-guard", "--no-cache", "--show-example", columns=200)
    assert terminal.finish() == 0
    shown = AWKWARD.replace("\x1b", "\\x1b").replace("\x07", "\\x07").replace("\x9b", "\\x9b")
    assert terminal.screen.count(shown) == 3
    assert "\x1b]0" not in terminal.raw and "\x9b" not in terminal.raw


PUBLIC = {
    "vicuna_eval.jsonl": 80,
    "dolly_eval.json": 200,
    "self_instruct_eval.json": 252,
    "bpo_test.json": 200,
    "bpo_val.json": 300,
    "dolly_train.jsonl": 4153,
    "mt_bench.jsonl": 80,
    "ifeval.jsonl": 271,
    "gsm8k.jsonl": 300,
    "sharegpt.json": 20,
    "openai_batch.jsonl": 3,
}


@pytest.mark.parametrize(("name", "count"), PUBLIC.items())
def test_public_prompt_files_go_through_a_pipeline(dpg, server, data, name, count):
    path = data / "prompts" / name
    rows = dpg.shell(f"dpg derive -i '{path}' | dpg ask").rows
    text = path.read_text()
    given = (
        json.loads(text)
        if name.endswith(".json")
        else [json.loads(line) for line in text.strip().split("\n")]
    )
    assert len({row["id"] for row in rows}) == count
    for row, source in zip(rows, given, strict=True):
        assert json.dumps(row["prompt"])[1:-1] in json.dumps(source)
        assert row.get("context", "").strip() == source.get("context", "").strip()
        assert row["prompt"].strip()[-20:] in row["response"] or "### Question" in row["prompt"]
