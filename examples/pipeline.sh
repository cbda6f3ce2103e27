#!/usr/bin/env bash
# Does the method beat asking plainly? DPG_RESPONDER and DPG_JUDGE name the models.
set -euo pipefail
prompts=${1:-$(dirname "$0")/prompts.csv}

dpg ask -i "$prompts" --method original -o original.jsonl
dpg derive -i "$prompts" | dpg ask | dpg judge - original.jsonl --both-orders | dpg report
