"""Does the method beat asking plainly? DPG_RESPONDER and DPG_JUDGE name the models."""

from pathlib import Path

from dpgcli import Client, summarize

prompts = Path(__file__).with_name("prompts.csv")

with Client() as dpg:
    verdicts = dpg.judge(dpg.ask(prompts), dpg.ask(prompts, method="original"), both_orders=True)
    print(summarize(verdicts)["comparisons"][0]["conclusion"])
    print(dpg.usage)
