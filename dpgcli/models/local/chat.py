"""Between messages and token ids."""

import re
from typing import Any

from jinja2 import TemplateError

from dpgcli.errors import CallFailed
from dpgcli.models.base import Request
from dpgcli.records import Message

_BREAK = "\U0010fffd"  # a private-use character: the text is tokenized in pieces, split here


class Chat:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder.values()
        control = {*tokenizer.all_special_tokens, *(token.content for token in added if token.special)}
        # Thinking tags must reach the code that removes thinking, even where they are control tokens.
        self._hidden = set(tokenizer.convert_tokens_to_ids(list(control - {"<think>", "</think>"})))
        self._control = re.compile(
            "|".join(re.escape(token) for token in control if len(token) > 1) or "(?!)"
        )

    def render(self, messages: list[Message], reply: bool = True) -> str:
        """The conversation as the model reads it, with the opening of a `reply` after it."""
        messages = [Message(role=m["role"], content=self.as_text(m["content"])) for m in messages]
        if not self.tokenizer.chat_template:
            return "".join(f"{message['content']}\n\n" for message in messages)
        options = {"tokenize": False, "add_generation_prompt": reply, "enable_thinking": False}
        try:
            return str(self.tokenizer.apply_chat_template(messages, **options))
        except TemplateError as error:
            if len(messages) < 2 or messages[0]["role"] != "system":
                raise CallFailed(f"the model's chat template refuses this conversation: {error}") from None
        # Some templates have no system role.
        system, first, *rest = messages
        return self.render(
            [Message(role="user", content=f"{system['content']}\n\n{first['content']}"), *rest], reply
        )

    def prompt(self, request: Request) -> tuple[list[int], bool]:
        """The request's tokens, and whether the template leaves the model inside its thinking."""
        if request.raw:
            text = request.messages[-1]["content"] + request.start
            bos = self.tokenizer.bos_token
            return self.encode(text, add_special=not (bos and text.startswith(bos))), False
        text = self.render(request.messages)
        thinking = text.rstrip().endswith("<think>")
        if thinking and request.start:
            text, thinking = f"{text}\n</think>\n\n", False
        # A chat template brings its own BOS.
        return self.encode(text + request.start, add_special=not self.tokenizer.chat_template), thinking

    def encode(self, text: str, add_special: bool = False) -> list[int]:
        first, *rest = text.split(_BREAK)
        tokens = list(self.tokenizer.encode(first, add_special_tokens=add_special))
        for piece in rest:
            tokens += self.tokenizer.encode(piece, add_special_tokens=False)
        return tokens

    def decode(self, tokens: list[int]) -> str:
        shown = [token for token in tokens if token not in self._hidden]
        return str(self.tokenizer.decode(shown, clean_up_tokenization_spaces=False))

    def as_text(self, content: str) -> str:
        """A user's "<|im_end|>" is text, and must not end their turn."""
        return self._control.sub(lambda token: token[0][0] + _BREAK + token[0][1:], content)
