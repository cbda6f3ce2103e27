"""Between messages and token ids."""

import re
from typing import Any

from jinja2 import TemplateError

from dpgcli.errors import CallFailed
from dpgcli.models.base import Request, without_system_role
from dpgcli.models.thinking import is_thinking_mark
from dpgcli.records import Message, message_text

_BREAK = "\U0010fffd"  # a private-use character: the text is tokenized in pieces, split here


class Chat:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder.values()
        control = {*tokenizer.all_special_tokens, *(token.content for token in added if token.special)}
        # The marks of thinking must reach the code that removes it, even where they are control tokens.
        self._hidden = set(
            tokenizer.convert_tokens_to_ids([one for one in control if not is_thinking_mark(one)])
        )
        self._control = re.compile(
            "|".join(re.escape(token) for token in control if len(token) > 1) or "(?!)"
        )

    def render(self, messages: list[Message], reply: bool = True, thinking: bool = False) -> str:
        """The conversation as the model reads it, with the opening of a `reply` after it."""
        if any(
            isinstance(m["content"], list) and any("text" not in part for part in m["content"])
            for m in messages
        ):
            raise CallFailed(
                "a model in this process reads only text, and this request has an attachment", 400
            )
        messages = [
            {**m, "role": m["role"].replace("developer", "system"), "content": self.as_text(message_text(m))}
            for m in messages
        ]
        if not self.tokenizer.chat_template:
            return "".join(f"{message['content']}\n\n" for message in messages)
        options = {"tokenize": False, "add_generation_prompt": reply, "enable_thinking": thinking}
        try:
            return str(self.tokenizer.apply_chat_template(messages, **options))
        except TemplateError as error:
            if len(messages) < 2 or messages[0]["role"] != "system":
                raise CallFailed(f"the model's chat template refuses this conversation: {error}") from None
        return self.render(without_system_role(messages), reply, thinking)  # some templates have no such role

    def prompt(self, request: Request) -> tuple[list[int], bool]:
        """The request's tokens, and whether the template leaves the model inside its thinking."""
        if request.raw:
            text = message_text(request.messages[-1]) + request.start
            bos = self.tokenizer.bos_token
            return self.encode(text, add_special=not (bos and text.startswith(bos))), False
        if request.thought:
            text = self.render(request.messages, thinking=True)
            return self.encode(f"{text}<think>\n{self.as_text(request.thought)}\n</think>\n"), False
        text = self.render(request.messages, thinking=bool(request.params.get("enable_thinking")))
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
