"""The docs against the product. `python -m tests.test_docs` writes the command reference anew."""

import re
import subprocess
from dataclasses import fields
from pathlib import Path

from dpgcli.cli.app import COMMANDS
from dpgcli.train.settings import TrainSettings
from tests.support.command import BIN

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]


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


def test_the_readmes_commands_run(dpg, server):
    server.script = lambda seen: "[[C]]" if seen.text.startswith("[User Question]") else None
    (dpg.folder / "examples").symlink_to(ROOT / "examples")
    lines = re.findall(r"^dpg (?:ask|compare) .*", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert len(lines) >= 4 and "too close to call" in dpg.shell("\n".join(lines)).out


if __name__ == "__main__":
    (ROOT / "docs/commands.md").write_text(reference())
