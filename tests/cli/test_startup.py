import re
import sys

HEAVY = {"torch", "transformers", "litellm", "openai", "aiohttp"}


def imported(dpg, *args, **env):
    return set(re.findall(r"\| +(\w+)$", dpg(*args, PYTHONPROFILEIMPORTTIME="1", **env).err, re.MULTILINE))


def test_help_imports_nothing_heavy(dpg):
    modules = imported(dpg, "--help") | imported(dpg, "ask", "--help")
    assert "typer" in modules and not modules & HEAVY


def test_a_cached_remote_run_loads_no_transport(remote):
    assert "openai" in imported(remote, "ask", "Describe tea")
    assert not imported(remote, "ask", "Describe tea") & HEAVY


def test_a_cached_local_run_loads_no_model(dpg, tiny_llama):
    args = ("ask", "Describe tea", "--responder", tiny_llama, "--max-tokens", 8, "--no-guard")
    assert "torch" in imported(dpg, *args)
    assert not imported(dpg, *args) & HEAVY


def test_a_missing_extra_gives_the_command_that_installs_it(dpg, tiny_llama):
    dpg.write("bare.py", "import sys\nsys.modules['torch'] = None\nfrom dpgcli.cli.app import main\nmain()")
    error = dpg.shell(f"{sys.executable} bare.py ask hi --responder {tiny_llama}", code=2).err
    assert re.search(r"pip install .*'dpgcli\[local\]'\n$", error)
