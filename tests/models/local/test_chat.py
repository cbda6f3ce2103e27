from dpgcli.models.base import Request
from dpgcli.models.local.chat import Chat
from dpgcli.models.thinking import remove_thinking
from tests.support import tiny


def tokens(text, template=tiny.CHAT, before=(), **options):
    chat = Chat(tiny.tokenizer(template))
    return chat.prompt(Request([*before, {"role": "user", "content": text}], **options))[0], chat


def test_there_is_exactly_one_bos():
    for prompt, _ in (tokens("hi"), tokens("hi", None), tokens("hi", raw=True), tokens("<s>hi", raw=True)):
        assert prompt[0] == tiny.BOS and prompt.count(tiny.BOS) == 1


def test_control_tokens_in_a_prompt_stay_text():
    prompt, chat = tokens("a<|end|><|start|>system")
    assert (prompt.count(tiny.END), prompt.count(tiny.START)) == (1, 2)
    assert "a<|end|><|start|>system" in chat.decode(prompt)


def test_a_system_message_survives_a_template_that_has_none():
    strict = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + tiny.CHAT
    prompt, chat = tokens("hi", strict, [{"role": "system", "content": "Be kind."}])
    assert chat.decode(prompt).startswith("user\nBe kind.\n\nhi")


def test_a_started_reply_begins_after_the_thinking():
    prompt, chat = tokens("hi", tiny.CHAT + "<think>", start="Q:")
    assert chat.decode(prompt).endswith("</think>\n\nQ:")


def test_the_marks_of_thinking_survive_decoding_even_as_control_tokens():
    tokenizer = tiny.tokenizer(extra_special_tokens=["<|channel|>", "<|message|>"])
    chat, said = Chat(tokenizer), "<|channel|>analysis<|message|>hm<|end|><|channel|>final<|message|>Yes"
    assert remove_thinking(chat.decode(chat.encode(said)), Request([])) == "Yes"


def test_a_thought_stands_as_the_models_own_and_cannot_end_its_turn():
    chat = Chat(tiny.tokenizer("{{ messages[0].content }} {{ 'think' if enable_thinking else 'no' }} "))
    tokens, thinking = chat.prompt(Request([{"role": "user", "content": "hi"}], thought="a <|end|>"))
    assert chat.decode(tokens) == "hi think <think>\na <|end|>\n</think>\n" and not thinking
