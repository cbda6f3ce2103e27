"""Casting models in their roles: from names and options to a Deriver or an Asker."""

import contextlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from dpgcli.errors import InputError
from dpgcli.files.formats import read_whole
from dpgcli.files.source import MAX_ROW, Source
from dpgcli.methods import METHODS, STYLES, Asker, Deriver, Style
from dpgcli.models.base import Model, Sampling
from dpgcli.models.names import DEFAULT_LOCAL
from dpgcli.models.session import Session

_CHAT_MARKERS = re.compile(r"\[INST\]|<\|\w+\|>")


@dataclass(frozen=True)
class Cast:
    """The user's choices. A role left out is filled from its variable, and then by a default."""

    session: Session
    responder: str | None = None
    policy: str | None = None
    template: str | None = None
    raw: bool = False
    guarded: bool = True
    rounds: int = 1
    example_as: str | None = None
    sampling: Sampling = Sampling()
    notify: Callable[[str], None] = lambda notice: None

    def deriver(self, style: str) -> Deriver:
        if style not in STYLES:
            raise InputError(f"no style {style!r}. The styles are: {', '.join(STYLES)}")
        name = self.policy or os.environ.get("DPG_POLICY")
        policy = self.session.model(name, "policy") if name else self._responder()
        return Deriver(policy, self._style(style), self.sampling, self.guarded)

    def asker(self, method: str) -> Asker:
        if method not in METHODS:
            raise InputError(f"no method {method!r}. The methods are: {', '.join(METHODS)}")
        style = METHODS[method].style
        deriver = self.deriver(style) if style else None
        reuse = not (self.policy or self.template)
        responder = self._responder()
        # Small models carry on the paper's template where they should answer it.
        example_as = self.example_as or ("turns" if responder.local and self.guarded else "message")
        return Asker(responder, method, deriver, self.sampling, reuse, self.rounds, example_as)

    def _responder(self) -> Model:
        name = self.responder or os.environ.get("DPG_RESPONDER")
        if not name:
            self.notify(f"Using {DEFAULT_LOCAL}, a small local model, at no cost.")
        return self.session.model(name or DEFAULT_LOCAL, "responder")

    def _style(self, name: str) -> Style:
        if not self.template:
            if self.raw:
                raise InputError("--raw goes with --template")
            return STYLES[name]
        with contextlib.closing(Source(self.template)) as source:
            text = read_whole(source, source.lines(), MAX_ROW).rstrip("\n")
        if "{prompt}" not in text:
            raise InputError(f"{self.template} needs {{prompt}} where the prompt goes")
        return Style(name, text, raw=self.raw or bool(_CHAT_MARKERS.search(text)))
