"""The same training in TRL's RLOOTrainer: SETTINGS_FILE. Prints each step's seconds."""

import json
import sys
import time
from itertools import pairwise
from pathlib import Path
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
def reward(completions, original, **_):
    """The frozen base answers each rewrite, and the reward model scores that against the original."""
    chats = [[{"role": "user", "content": text.partition('"')[0]}] for text in completions]
    batch = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    with trainer.model.disable_adapter():
        output = trainer.model.generate(
            **batch.to(device), max_new_tokens=given.answer_tokens, do_sample=False, use_cache=True
        )
    answers = tokenizer.batch_decode(output[:, batch["input_ids"].shape[1] :], skip_special_tokens=True)
    pairs = reward_tokenizer(original, answers, truncation=True, padding=True, return_tensors="pt")
    return reward_model(**pairs.to(device)).logits[:, 0].float().tolist()


class Clock(TrainerCallback):
    def on_train_begin(self, *_, **__):
        self.marks = [time.monotonic()]

    def on_step_end(self, *_, **__):
        self.marks.append(time.monotonic())


clock = Clock()
trainer = RLOOTrainer(
    given.policy,
    reward,
    RLOOConfig(
        output_dir=given.folder,
        model_init_kwargs={"dtype": dtype},
        num_generations=2,
        per_device_train_batch_size=given.micro_batch,
        gradient_accumulation_steps=2 * given.batch // given.micro_batch,
        max_steps=given.steps,
        max_completion_length=given.rewrite_tokens,
        generation_kwargs={"eos_token_id": endings},
        learning_rate=1e-4,
        beta=0.05,
        bf16=dtype == torch.bfloat16,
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
print(json.dumps([later - earlier for earlier, later in pairwise(clock.marks)]))
