import json
import shutil


def thorough_wins(seen):
    if seen.text.startswith("[User Question]"):
        first = seen.text.partition("[The End of Assistant A")[0]
        return "[[C]]" if "thorough" not in seen.text else "[[A]]" if "thorough" in first else "[[B]]"
    return None


def test_compare_asks_judges_and_reports(dpg, server):
    server.script = thorough_wins
    args = ("compare", "-i", dpg.prompts(20), "--responder", "gpt-4o", "-o", "out")
    assert dpg(*args, "--dry-run", "--json").row["calls"] == 140 and not (dpg.folder / "out").exists()
    result = dpg(*args)
    assert "100 rows in 5 files" in result.err
    assert result.out.startswith("dpg against original is too close to call on 20 prompts")
    assert "detailed is better than original" in result.out and "length alone may explain it" in result.out
    written = {"original", "dpg", "detailed", "dpg-vs-original", "detailed-vs-original", "report"}
    assert {path.stem for path in (dpg.folder / "out").iterdir()} == {*written, "dpg-contents"}
    assert dpg(*args).out == result.out and len(server.seen) == 140
    assert "its judge is" in dpg(*args, "--judge", server.model, "--methods", "bpo,dpg", code=2).err
    assert len(server.seen) == 140


def test_a_person_can_be_the_judge(dpg):
    terminal = dpg.terminal(
        "compare", "-i", dpg.prompts(2), "--methods", "dpg", "--judge", "human", "-o", "out"
    )
    terminal.wait_for("1 of 2")
    terminal.press("t", then="2 of 2")
    terminal.press("t", then="Done")
    terminal.press("q")
    assert terminal.finish() == 0 and "too close to call on 2 prompts" in terminal.screen


def test_a_trained_policy_does_not_stand_in_for_the_baselines(dpg, server, tiny_llama):
    run = shutil.copytree(tiny_llama, dpg.folder / "run")
    (run / "run.json").write_text(json.dumps({"style": {"name": "dpg", "template": "Improve: {prompt}"}}))
    server.script = thorough_wins
    args = ("compare", "-i", dpg.prompts(1), "--methods", "dpg,bpo,pas", "--max-tokens", 4, "-o", "out")
    assert "not trained for bpo" in dpg(*args, "--policy", "run").err
    policies = [dpg.read(f"out/{method}.jsonl")[0]["policy"] for method in ("dpg", "bpo", "pas")]
    assert policies == ["run", server.model, server.model]
    assert "one style" in dpg(*args, "--template", dpg.write("t.txt", "{prompt}"), code=2).err


def test_a_judge_that_does_not_work_is_found_out_before_the_rest_is_paid_for(dpg, server):
    error = dpg("compare", "-i", dpg.prompts(50), "-o", "out", code=1).err
    assert "the judge failed on each of the first 3 prompts" in error and len(server.seen) <= 4 * 7


def test_a_column_of_rewrites_serves_one_method(dpg, server):
    server.script = thorough_wins
    name = dpg.write("q.jsonl", [{"prompt": "Describe tea", "derived_prompt": "Describe tea at length"}])
    assert (
        "serve derived"
        in dpg("compare", "-i", name, "--methods", "derived", "--methods", "bpo,pas", "-o", "out").err
    )
    assert len({dpg.read(f"out/{method}.jsonl")[0]["response"] for method in ("derived", "bpo", "pas")}) == 3
