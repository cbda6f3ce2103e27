"""From the names and options that the user gave to the models, methods and judges that do the work."""

import os
import re
from dataclasses import dataclass
from functools import partial

from dpgcli.client.observer import Observer
from dpgcli.client.trained_policy import read_policy, read_template, rewriting_model
from dpgcli.errors import InputError
from dpgcli.files.source import text_or_file
from dpgcli.judge.base import Judge, choose
from dpgcli.judge.chat import ChatJudge, LogprobJudge
from dpgcli.judge.function import FunctionJudge, names_function
from dpgcli.judge.person import PersonJudge
from dpgcli.judge.reliability import DEFAULT_JUDGE, known_weakness
from dpgcli.judge.reward import RewardJudge
from dpgcli.judge.spreadsheet import SheetJudge
from dpgcli.methods.registry import METHODS, Method, find_method
from dpgcli.methods.rewriter import STYLES, Rewriter, Style, default_style
from dpgcli.methods.run import Answerer
from dpgcli.models import catalog
from dpgcli.models.base import Model, Sampling
from dpgcli.models.names import DEFAULT_LOCAL
from dpgcli.models.prices import Tokens, listed_price
from dpgcli.models.session import Session
from dpgcli.options import flag
from dpgcli.settings import PolicyOptions, Settings

PAPERS_JUDGE = "gpt-4o"
TYPICAL_VERDICT = Tokens(1200, 250)
_CHAT_MARKERS = re.compile(r"\[INST\]|<\|\w+\|>")


@dataclass(frozen=True)
class Roles:
    """A role that the settings leave out is filled from its environment variable, and then by a default."""

    session: Session
    settings: Settings
    observer: Observer

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.settings.max_tokens, self.settings.temperature, self.settings.seed)

    @property
    def policy_name(self) -> str | None:
        return self.settings.policy or os.environ.get("DPG_POLICY")

    def responder(self) -> Model:
        name = self.settings.responder or os.environ.get("DPG_RESPONDER")
        if not name:
            self.observer.notify(f"Using {DEFAULT_LOCAL}, a local model (free; 6.2 GB on disk).")
        return self.session.model(name or DEFAULT_LOCAL, "responder")

    def rewriter(
        self,
        style: str,
        reuses: tuple[str | None, ...] = (),
        by_responder: bool = False,
        to_train: bool = False,
    ) -> Rewriter:
        """One that is `to_train` keeps the style's own template, in place of the guard's default."""
        if style not in STYLES:
            raise InputError(f"no style {style!r}. The styles are: {', '.join(STYLES)}")
        name = None if by_responder else self.policy_name
        policy = (
            self.session.model(model, "policy")
            if (model := rewriting_model(name))
            else self.session.model(self.responder().name, "responder", "policy")
        )
        chosen = style_for(style, self.settings, name)
        if is_default := chosen is STYLES["dpg"] and self.settings.guard and not to_train:
            chosen = default_style(policy.name)
        return Rewriter(policy, chosen, self.sampling, self.settings.guard, reuses, is_default)

    def answerers(self, names: list[str], patience: float | None = None) -> list[Answerer]:
        """An answerer for each method. A trained policy, or a column of rewrites, serves one style alone."""
        methods, settings = [find_method(name) for name in names], self.settings
        styles = list(dict.fromkeys(method.style for method in methods if method.style))
        if settings.template and len(styles) > 1:
            raise InputError("--template is for one style of rewrite, and these methods have several")
        self._note_unused_options(methods)
        trained = trained_style(self.policy_name) if len(styles) > 1 else None
        chooser = partial(choose, self.judge(settings.chooser)) if settings.chooser else None
        answerers = []
        for method in methods:
            rewriter = None
            if method.style:
                if foreign := bool(trained and trained.name != method.style):
                    self.observer.notify(
                        f"{self.policy_name} was not trained for {method.name}, so the responder "
                        "rewrites for that."
                    )
                reuses = (method.style, None) if method.style == styles[0] else (method.style,)
                rewriter = self.rewriter(
                    method.style, () if settings.policy or settings.template else reuses, foreign
                )
            answerers.append(Answerer(method, self.responder(), rewriter, settings, chooser, patience))
        return answerers

    def _note_unused_options(self, methods: list[Method]) -> None:
        used = {name for method in methods for name in method.options}
        if any(method.style for method in methods):
            used |= {"policy", "template", "derived_field"}
        defaults = Settings()
        for name in {
            "policy",
            "template",
            "derived_field",
            *(name for one in METHODS.values() for name in one.options),
        } - used:
            if getattr(self.settings, name) != getattr(defaults, name):
                self.observer.notify(
                    f"{flag(name)} has no effect on {' or '.join(method.name for method in methods)}."
                )
        if self.settings.derived_field and (self.settings.policy or self.settings.template):
            raise InputError(
                "--derived-field supplies the rewrites, so it cannot go with --policy or --template"
            )

    def judge(
        self, name: str | None = None, sampling: Sampling = Sampling(), stands_in: bool = False
    ) -> Judge:
        """The judge called `name`, or the one that the settings name. A responder `stands_in` with its
        own key.
        """
        settings = self.settings
        name = name or settings.judge or os.environ.get("DPG_JUDGE") or self._default_judge()
        criteria = (
            text_or_file(settings.criteria, "--criteria", settings.encoding) if settings.criteria else None
        )
        seed, kind = settings.seed or 0, name.partition(":")[0]
        if weakness := known_weakness(name):
            self.observer.notify(
                f"{name} {weakness}, so its reports name no winner. Choose another with --judge."
            )
        if kind == "human":
            if settings.both_orders:
                raise InputError(
                    "a person at the terminal judges each pair once. For --both-orders, use sheet:FILE"
                )
            if not (self.observer.can_annotate or settings.dry_run):
                raise InputError(
                    "a human judge needs the dpg command on a terminal. Without one, use --judge sheet:FILE"
                )
            return PersonJudge(name, self.observer.annotate, criteria, seed)
        if kind == "sheet":
            return SheetJudge(
                name, self.observer.warn, criteria, settings.both_orders, seed, settings.encoding
            )
        if kind == "reward" or names_function(name):
            if criteria and name != settings.chooser:
                raise InputError(f"{name} cannot read --criteria. Use a chat model or a person as the judge")
            return (
                RewardJudge(self.session.reward_model(name.removeprefix("reward:")))
                if kind == "reward"
                else FunctionJudge(name)
            )
        model = self.session.model(name, *(("responder", "judge") if stands_in else ("judge",)))
        return (LogprobJudge if model.gives_logprobs else ChatJudge)(
            model, sampling, criteria, settings.both_orders, seed
        )

    def _default_judge(self) -> str:
        if not os.environ.get("OPENAI_API_KEY", "").strip():
            self.observer.notify(f"Judging with {DEFAULT_JUDGE}, a local model, at no cost.")
            return DEFAULT_JUDGE
        name = catalog.current(PAPERS_JUDGE)
        price = listed_price(name, catalog.entry(name), {})
        each = (
            f"about ${price.cost(TYPICAL_VERDICT):.4f} a call, plus any thinking"
            if price
            else "an unknown price"
        )
        self.observer.notify(f"Judging with {name}, at {each}.")
        return name


def style_for(name: str, options: PolicyOptions, policy: str | None) -> Style:
    """The user's template; else the one that the `policy` folder was trained on; else the style's own."""
    if options.template and not trained_style(options.template):
        text = read_template(options.template)
        return Style(name, text, raw=options.raw or bool(_CHAT_MARKERS.search(text)))
    if options.raw:
        raise InputError("--raw goes with a --template file")
    if not (trained := trained_style(folder := options.template or policy)):
        return STYLES[name]
    if (trained.name == "pas") != (name == "pas"):
        raise InputError(f"{folder} was trained in the {trained.name} style, not {name}")
    return trained._replace(name=name)


def trained_style(folder: str | None) -> Style | None:
    """How the policy was asked for rewrites in training, if `folder` is a run of `dpg train`."""
    trained = read_policy(folder)
    return trained.style if trained else None
