"""The shapes of the README's policy and reward model, for networks with random weights or none."""

import transformers

LLAMA_3_8B = {
    "vocab_size": 128_256,
    "hidden_size": 4096,
    "intermediate_size": 14_336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
}
GPT2_LARGE = {"vocab_size": 50_257, "hidden_size": 1280, "num_hidden_layers": 36, "num_attention_heads": 20}


def network(family, shape, dtype, reward=False):
    config = transformers.AutoConfig.for_model(family, **shape, num_labels=1)
    head = transformers.AutoModelForSequenceClassification if reward else transformers.AutoModelForCausalLM
    return head.from_config(config, dtype=dtype).eval()
