"""Two jobs share a cache while a fifth of the calls fail and the jobs are killed twenty times.

python -m tests.benchmarks.stress [PROMPTS]
"""

import random
import subprocess
import sys
import time
from collections import Counter

from dpgcli.files.output import our_rows
from tests.benchmarks.harness import scratch
from tests.support.command import BIN, Dpg
from tests.support.server import DROP, HANG, TRICKLE, Fail, Raw, Say, Server

KILLS, CONCURRENCY = 20, 64
FAULTS = {
    "500": Fail(500),
    "503": Fail(503),
    "429": Fail(429, headers={"Retry-After-Ms": 5}),
    "dropped": DROP,
    "hang": HANG,
    "trickle": TRICKLE,
    "html": Raw("<html>Bad gateway</html>", "text/html"),
    "error body": Raw('{"error": {"message": "overloaded"}}'),
    "no choices": Raw('{"choices": []}'),
    "empty": Say(None),
}
WEIGHTS = [1 if fault in (HANG, TRICKLE) else 12 for fault in FAULTS.values()]


def changed_rows(partial, out):
    """The good rows of a killed run whose answer is not the one in the output."""
    final = {row["id"]: row["response"] for row in out}
    rows = our_rows(partial, torn=True)
    return [row for row in rows if "error" not in row and row["response"] != final[row["id"]]]


def main(count):
    server, draws, faults, answered = Server(), random.Random(0), Counter(), Counter()

    def script(seen):
        if draws.random() < 0.2:
            (name,) = draws.choices(list(FAULTS), WEIGHTS)
            faults[name] += 1
            return FAULTS[name]
        answered[seen.text] += 1
        return None

    server.script = script
    with scratch() as folder:
        dpg, rows = Dpg(folder), [{"id": str(n), "prompt": f"Describe topic {n}"} for n in range(count)]
        orders = {"forward": rows, "backward": rows[::-1]}

        def start(name):
            files = ["-i", dpg.write(f"{name}.jsonl", orders[name]), "-o", f"{name}.out", "--force"]
            calls = ["--responder", server.model, "--concurrency", str(CONCURRENCY), "--timeout", "5"]
            return subprocess.Popen([BIN / "dpg", "ask", "-q", *files, *calls], cwd=folder, env=dpg.env)

        jobs, kills, reruns = {name: start(name) for name in orders}, 0, 0
        while kills < KILLS:
            time.sleep(0.01)
            if len(answered) >= (kills + 1) * 3 * count / (KILLS + 2):
                name = draws.choice(list(jobs))
                assert jobs[name].poll() is None, "a job ended before it could be killed"
                jobs[name].kill()
                jobs[name].wait()
                jobs[name], kills = start(name), kills + 1
        for name, job in jobs.items():
            while job.wait():  # some row drew a fault on every attempt
                assert job.returncode == 1 and reruns < 10
                job, reruns = start(name), reruns + 1
            out = dpg.read(f"{name}.out")
            assert [row["id"] for row in out] == [row["id"] for row in orders[name]]
            for row in out:
                assert row["response"] == f"{'Plain' if 'fallback' in row else 'Final'}: {row['prompt']}"
            print(f"{name}: {len(out):,} rows, each once and in order, with its own answer")
            for partial in folder.glob(f"{name}.out.*.partial"):
                changed = changed_rows(partial, out)
                assert changed, f"{partial.name} holds nothing that the output lacks"
                fallbacks = Counter(row.get("fallback") for row in changed)
                print(f"{partial.name} is kept for rows that differ, with the fallbacks {dict(fallbacks)}")
    print(f"{len(server.seen):,} requests, {faults.total():,} faults {dict(faults)}")
    print(f"{kills} kills, {reruns} reruns, {answered.total() - len(answered):,} calls answered twice")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
