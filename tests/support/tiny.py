"""Tiny models of real architectures, with random weights and a byte-level tokenizer."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

CHAT = (
    "{{ bos_token }}{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
BOS, END, START = 256, 257, 258


def tokenizer(chat_template=CHAT, **options):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({char: index for index, char in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(["<s>", "<|end|>", "<|start|>"])
    core.post_processor = processors.TemplateProcessing("<s> $A", "<s> $A $B:1", [("<s>", BOS)])
    options = {"bos_token": "<s>", "eos_token": "<|end|>", "chat_template": chat_template, **options}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **options)


def network(family="llama", seed=0, head=transformers.AutoModelForCausalLM, **settings):
    shape = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "max_position_embeddings": 2048,
    }
    if family != "gpt2":
        shape |= {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
    tokens = {"vocab_size": 259, "bos_token_id": BOS, "eos_token_id": END, "initializer_range": 0.3}
    torch.manual_seed(seed)
    return head.from_config(transformers.AutoConfig.for_model(family, **shape | tokens | settings)).eval()


def save(folder, family="llama", chat_template=CHAT, **settings):
    network(family, **settings).save_pretrained(folder)
    tokenizer(chat_template).save_pretrained(folder)
    return folder


def with_adapter(base, seed=1):
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(seed)
    return get_peft_model(base, LoraConfig(target_modules="all-linear", init_lora_weights=False)).eval()


def save_adapter(folder, base_folder, seed=1):
    with_adapter(transformers.AutoModelForCausalLM.from_pretrained(base_folder), seed).save_pretrained(folder)
    return folder
