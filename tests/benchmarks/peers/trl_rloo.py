"""The same training in TRL's RLOOTrainer: SETTINGS_FILE. Prints each step's seconds and tokens."""

import json
import sys
import time
from itertools import pairwise
from math import gcd
from pathlib import Path
from statistics import mean
from types import SimpleNamespace

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForSequenceClassification, AutoTokenizer, TrainerCallback
from trl import RLOOConfig, RLOOTrainer

given = SimpleNamespace(**json.loads(Path(sys.argv[1]).read_text()))
on_gpu = torch.cuda.is_available()
device = "cuda" if on_gpu else "cpu"
torch.backends.cuda.enable_cudnn_sdp(False)
dtype = torch.bfloat16 if on_gpu or torch.cpu._is_avx512_bf16_supported() else torch.float32
tokenizer = AutoTokenizer.from_pretrained(given.policy, padding_side="left")
reward_tokenizer = AutoTokenizer.from_pretrained(given.reward)
reward_model = AutoModelForSequenceClassification.from_pretrained(
    given.reward, dtype=dtype if on_gpu else torch.float32
).to(device)
# A rewrite ends at its closing quotation mark.
pieces = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
endings = [tokenizer.eos_token_id, *(token for token, piece in enumerate(pieces) if '"' in piece)]


@torch.inference_mode()
def reward(completions, completion_ids, original, **_):
    """The frozen base answers each rewrite once, and the reward model scores that against the original."""
    lengths.append(mean(map(len, completion_ids)))
    asked = [(prompt, text.partition('"')[0]) for prompt, text in zip(original, completions, strict=True)]
    distinct = list(dict.fromkeys(asked))
    chats = [[{"role": "user", "content": rewrite}] for _, rewrite in distinct]
    batch = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    with trainer.model.disable_adapter():
        output = trainer.model.generate(
            **batch.to(device), max_new_tokens=given.max_tokens, do_sample=False, use_cache=True
        )
    answers = tokenizer.batch_decode(output[:, batch["input_ids"].shape[1] :], skip_special_tokens=True)
    originals = [prompt for prompt, _ in distinct]
    pairs = reward_tokenizer(originals, answers, truncation=True, padding=True, return_tensors="pt")
    scores = reward_model(**pairs.to(device)).logits[:, 0].float().tolist()
    return [scores[distinct.index(one)] for one in asked]


class Clock(TrainerCallback):
    def on_train_begin(self, *_, **__):
        self.marks = [time.monotonic()]

    def on_step_end(self, *_, **__):
        self.marks.append(time.monotonic())


clock, lengths = Clock(), []
# The faster of the sizes that were tried on a CPU. Generation always has the whole step in one batch.
micro_batch = gcd(16 if on_gpu else 4, given.samples * given.batch_size)
trainer = RLOOTrainer(
    given.policy,
    reward,
    RLOOConfig(
        output_dir=given.folder,
        model_init_kwargs={"dtype": dtype},
        num_generations=given.samples,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=given.samples * given.batch_size // micro_batch,
        max_steps=given.steps,
        max_completion_length=given.max_rewrite_tokens,
        generation_kwargs={"eos_token_id": endings},
        learning_rate=1e-4,
        disable_dropout=True,
        beta=0.05,
        bf16=on_gpu,  # on a CPU the weights are bfloat16 too, and autocast is only slower
        gradient_checkpointing=False,
        use_cpu=not on_gpu,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    ),
    train_dataset=Dataset.from_list(given.rows),
    processing_class=tokenizer,
    peft_config=LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules="all-linear"),
    callbacks=[clock],
)
trainer.train()
print(json.dumps([[later - earlier for earlier, later in pairwise(clock.marks)], lengths]))
