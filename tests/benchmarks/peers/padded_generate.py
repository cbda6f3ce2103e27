"""transformers' `generate` on padded batches: MODEL PROMPTS BATCH_SIZE MAX_TOKENS. Prints the tokens made."""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

name, path, size, most = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
prompts = sorted(map(json.loads, Path(path).read_text().strip().split("\n")), key=len)
made = 0
for at in range(0, len(prompts), size):
    chats = [[{"role": "user", "content": prompt}] for prompt in prompts[at : at + size]]
    batch = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    output = model.generate(**batch, max_new_tokens=most, do_sample=False)
    for row in output[:, batch["input_ids"].shape[1] :].tolist():  # counted as dpg does, with the end token
        made += row.index(tokenizer.eos_token_id) + 1 if tokenizer.eos_token_id in row else len(row)
print(made)
