"""The batches of `derive` and `ask`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from dpgcli.client.batch import Batch
from dpgcli.client.roles import Roles
from dpgcli.files.prompts import Prompts
from dpgcli.files.reader import Given
from dpgcli.files.source import text_or_file
from dpgcli.methods.run import Answerer, continued
from dpgcli.models.trace import Watcher
from dpgcli.records import Answer, Json, Prompt, Record
from dpgcli.settings import Settings


class PromptSet:
    """The prompts of a batch. A file is checked whole here, before the first call."""

    def __init__(self, given: Given | Prompts | Prompt, settings: Settings) -> None:
        self._reader: Prompts | None = None
        self._prompts: Iterable[Prompt]
        if isinstance(given, Prompt):
            self._prompts = [given]
        else:
            self._prompts = self._reader = given if isinstance(given, Prompts) else Prompts(given, settings)
        self._all_turns = settings.all_turns
        self.has_own_system = self.has_own_rewrite = False
        self.ids: set[str] | None = None
        self.total: int | None = None
        if not (self._reader and self._reader.is_pipe):
            self.check()

    def check(self) -> None:
        """Read every prompt. Those of a pipe are kept, so that they can be read again."""
        if self._reader and self._reader.is_pipe:
            self._prompts = list(self._prompts)
        self.ids, self.total = set(), 0
        for prompt in self._prompts:
            self.total += 1
            self.ids.update(
                [
                    prompt.id,
                    *(turn_id(prompt, index) for index in range(len(prompt.later_turns) * self._all_turns)),
                ]
            )
            self.has_own_system |= bool(prompt.system)
            self.has_own_rewrite |= bool(prompt.rewrite and not prompt.rewrite.style)

    def __iter__(self) -> Iterator[Prompt]:
        return iter(self._prompts)

    def notices(self, replaces_system: bool = False) -> Iterator[str]:
        if self._reader:
            yield from self._reader.notices()
        if replaces_system and self.has_own_system:
            yield "--system replaces the system messages that the rows have."


def derive_batch(roles: Roles, given: Given | Prompts | Prompt, style: str) -> Batch:
    prompts, rewriter = PromptSet(given, roles.settings), roles.rewriter(style)
    with_system = system_setter(roles.settings.system, roles.settings)

    async def work(prompt: Prompt) -> list[Record]:
        return [await rewriter(with_system(prompt), roles.observer.watcher)]

    signature = {"method": None, "style": style, "policy": rewriter.policy.name}
    notices = partial(prompts.notices, roles.settings.system is not None)
    return Batch(
        "Deriving",
        prompts,
        prompts.ids,
        work,
        1,
        outputs(roles.settings, signature),
        notices=notices,
        total=prompts.total,
    )


def ask_batch(roles: Roles, given: Given | Prompts | Prompt, method: str) -> Batch:
    prompts, (answerer,) = PromptSet(given, roles.settings), roles.answerers([method])
    with_system = system_setter(roles.settings.system, roles.settings)

    async def work(prompt: Prompt) -> list[Record]:
        return [*await answer_turns(answerer, with_system(prompt), roles.observer.watcher)]

    files = outputs(roles.settings, answer_signature(answerer))
    notices = partial(prompts.notices, roles.settings.system is not None)
    return Batch(
        "Answering",
        prompts,
        prompts.ids,
        work,
        most_calls(answerer),
        files,
        notices=notices,
        total=prompts.total,
    )


async def answer_turns(answerer: Answerer, prompt: Prompt, watcher: Watcher | None = None) -> list[Answer]:
    """The answer to `prompt`, and with `--all-turns` to each later turn, given the answers before it."""
    answers = [await answerer(prompt, watcher)]
    for index, turn in enumerate(prompt.later_turns if answerer.settings.all_turns else []):
        last = answers[-1]
        history = continued(replace(last.prompt, system="").messages(), last.response or "", "")[:-1]
        following = Prompt(turn_id(prompt, index), turn, "", prompt.system, history, category=prompt.category)
        if last.error:
            answers.append(
                Answer(prompt=following, method=last.method, error=f"an earlier turn failed: {last.error}")
            )
        else:
            answers.append(await answerer(replace(following, request=prompt.request), watcher))
    return answers


def turn_id(prompt: Prompt, index: int) -> str:
    return f"{prompt.id}/turn{index + 2}"


def system_setter(system: str | None, settings: Settings) -> Callable[[Prompt], Prompt]:
    """Gives a prompt the system message of `--system`. Its id stays, so that runs with different ones
    join.
    """
    text = None if system is None else text_or_file(system, "--system", settings.encoding)
    return lambda prompt: prompt if text is None else replace(prompt, system=text)


def most_calls(answerer: Answerer) -> int:
    """About the most calls that one prompt can take."""
    shots, options = answerer.shots, answerer.method.options
    if "rounds" in options:
        return 1 + 2 * answerer.settings.rounds
    return 1 + 2 * shots if answerer.rewriter else 1 + shots * ("shots" in options)


def answer_signature(answerer: Answerer) -> Json:
    signature = {"method": answerer.method.name}
    return (
        signature if signature["method"] == "logged" else signature | {"responder": answerer.responder.name}
    )


def outputs(settings: Settings, signature: Json) -> dict[str, Json]:
    return {settings.output: signature} if settings.output else {}
