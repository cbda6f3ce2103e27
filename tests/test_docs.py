"""The docs against the product. `python -m tests.test_docs` writes the command reference anew."""

import re
import socket
import subprocess
from dataclasses import fields
from pathlib import Path

import pytest

from dpgcli.cli.app import COMMANDS
from dpgcli.train.settings import TrainSettings
from tests.support.command import BIN

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]
KILL_JOBS = "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT"


def reference():
    parts = ["# Commands\n\nThis page is each command's `--help`. `make docs` writes it.\n"]
    for name in COMMANDS:
        text = subprocess.check_output([BIN / "dpg", name, "--help"], text=True, env={"COLUMNS": "112"})
        parts.append(f"## dpg {name}\n\n```text\n{text}```\n")
    return "\n".join(parts)


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference(), "run `make docs`"


def test_every_training_setting_is_documented():
    page = "".join((ROOT / "docs" / name).read_text() for name in ("training.md", "gpus.md"))
    only_here = [
        one.name
        for one in fields(TrainSettings)
        if not one.metadata["option"].on_command_line and one.name != "key"
    ]
    assert [name for name in only_here if f"`{name}`" not in page] == []


def test_links_lead_somewhere():
    links = [
        page.parent / link for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    ]
    assert links and [link for link in links if not link.exists()] == []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return str(free.getsockname()[1])


def test_the_readmes_commands_run(dpg, server):
    server.script = lambda seen: "[[C]]" if seen.text.startswith("[User Question]") else None
    (dpg.folder / "examples").symlink_to(ROOT / "examples")
    dpg.write("YOUR_PROMPTS.csv", "prompt\n" + "".join(f"Describe topic {n}\n" for n in range(15)))
    readme, port = (ROOT / "README.md").read_text(), free_port()
    pattern = r"^dpg (?:ask|compare|train --objective instruction|serve) .*"
    *lines, serve = re.findall(pattern, readme, re.MULTILINE)
    health = f"curl --silent --retry 60 --retry-delay 1 --retry-connrefused http://127.0.0.1:{port}/health"
    out = dpg.shell("\n".join([KILL_JOBS, *lines, f"{serve} --port {port} &", health])).out
    assert len(lines) >= 5 and "too close to call" in out and '{"status": "ok"}' in out
    assert (dpg.folder / "run/policy/answer.txt").exists()


def as_script(page):
    """A page's blocks of shell and Python, in order, as one shell script."""
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    return "".join(code if kind == "sh" else f"python - <<'END'\n{code}END\n" for kind, code in blocks)


def guides_models(seen):
    """A larger model answers better, a judge sees that, and a proposer's instruction is followed."""
    if seen.text.startswith("[User Question]"):
        return "[[A]]" if "Gladly" in seen.text.partition("Assistant B")[0] else "[[B]]"
    if "Write a new instruction" in seen.text:
        return "<instruction>Apologise.</instruction>"
    if "Apologise." in seen.text:
        return "I am sorry. Contact support."
    return "Gladly." if "1.7B" in seen.body["model"] else None


@pytest.mark.parametrize(
    ("guides", "printed"),
    [
        (["ask"], ["Dry run: 8 rows | 24 calls to make", "What one answer takes"]),
        (["compare"], ["The gate of 45% passed", "quality"]),
        (["train", "serve"], ["trained is better than plain", '{"status": "ok"}I am sorry.', "on 1 prompt"]),
    ],
)
def test_the_guides_commands_run(dpg, server, guides, printed):
    port = free_port()

    def on_the_test_server(text):
        text = text.replace("dpg serve", "dpg serve --port 8100").replace("8100", port)
        return re.sub(r"HuggingFaceTB/([\w.-]+)", rf"\1@{server.url}", text)

    server.script = guides_models
    (dpg.folder / "examples").mkdir()
    for example in filter(Path.is_file, (ROOT / "examples").iterdir()):
        dpg.write(f"examples/{example.name}", on_the_test_server(example.read_text()))
    pages = "".join((ROOT / f"docs/guides/{name}.md").read_text() for name in guides)
    out = dpg.shell(f"{KILL_JOBS}\n{on_the_test_server(as_script(pages))}").out
    assert [text for text in printed if text not in out] == []


if __name__ == "__main__":
    (ROOT / "docs/commands.md").write_text(reference())
