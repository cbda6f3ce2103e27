"""Casting models in their roles: from names and options to a Deriver or an Asker."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from dpgcli.derive import STYLES, Deriver, Style
from dpgcli.errors import InputError
from dpgcli.files.source import Source
from dpgcli.methods import METHODS, Asker, example_form
from dpgcli.models import names
from dpgcli.models.base import Model, Sampling
from dpgcli.models.names import DEFAULT_LOCAL
from dpgcli.models.session import Session
from dpgcli.records import RUN_FILE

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
    shots: int = 1
    example_tokens: int | None = None
    sampling: Sampling = Sampling()

    def deriver(self, style: str, policy: Model | None = None) -> Deriver:
        if style not in STYLES:
            raise InputError(f"no style {style!r}. The styles are: {', '.join(STYLES)}")
        policy = policy or self._policy()
        asked = style_for(style, self.template, self.raw, _folder(policy))
        return Deriver(policy, asked, self.sampling, self.guarded)

    def asker(self, method: str, policy: Model | None = None) -> Asker:
        if method not in METHODS:
            raise InputError(f"no method {method!r}. The methods are: {', '.join(METHODS)}")
        style = METHODS[method].style
        deriver = self.deriver(style, policy) if style else None
        reuse = not (self.policy or self.template)
        responder = self._responder()
        example_as = self.example_as or example_form(responder, self.guarded)
        return Asker(
            responder,
            method,
            deriver,
            self.sampling,
            reuse,
            self.rounds,
            example_as,
            self.shots,
            self.example_tokens,
            self.guarded,
        )

    def askers(self, methods: list[str]) -> dict[str, Asker]:
        """Methods side by side. A trained policy serves its own style alone: it is not the baselines."""
        styles = {METHODS[method].style for method in methods if method in METHODS} - {None}
        if len(styles) < 2:
            return {method: self.asker(method) for method in methods}
        if self.template:
            raise InputError("--template is for one style of rewrite, and these methods have several")
        policy, askers = self._policy(), {}
        trained = _trained_style(_folder(policy))
        for method in methods:
            foreign = trained and method in METHODS and METHODS[method].style not in (None, trained.name)
            if foreign:
                self.session.notify(
                    f"{policy.name} was not trained for {method}, so the responder rewrites for that."
                )
            askers[method] = self.asker(method, self._responder() if foreign else policy)
        return askers

    def _policy(self) -> Model:
        name = self.policy or os.environ.get("DPG_POLICY")
        return self.session.model(name, "policy") if name else self._responder()

    def _responder(self) -> Model:
        name = self.responder or os.environ.get("DPG_RESPONDER")
        if not name:
            self.session.notify(f"Using {DEFAULT_LOCAL}, a small local model (free; 0.7 GB).")
        return self.session.model(name or DEFAULT_LOCAL, "responder")


def style_for(name: str, template: str | None, raw: bool, policy: Path | None) -> Style:
    """The user's template; else the one that the `policy` folder was trained on; else the style's own."""
    if template:
        with Source(template) as source:
            text = source.whole().rstrip("\n")
        if "{prompt}" not in text:
            raise InputError(f"{template} needs {{prompt}} where the prompt goes")
        return Style(name, text, raw=raw or bool(_CHAT_MARKERS.search(text)))
    if raw:
        raise InputError("--raw goes with --template")
    if not (trained := _trained_style(policy)):
        return STYLES[name]
    if (trained.name == "pas") != (name == "pas"):
        raise InputError(f"{policy} was trained in the {trained.name} style, not {name}")
    return trained._replace(name=name)


def _folder(model: Model) -> Path | None:
    return Path(names.parse(model.name, "policy").model) if model.local else None


def _trained_style(policy: Path | None) -> Style | None:
    if not (policy and os.path.isfile(policy / RUN_FILE)):  # noqa: PTH113 (a name can be too long for a path)
        return None
    try:
        return Style(**json.loads((policy / RUN_FILE).read_bytes())["style"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"cannot read the policy's template from {policy / RUN_FILE}") from None
