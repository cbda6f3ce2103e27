"""Which tokens of which jobs run in the next step, and which cache pages hold them."""

from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import takewhile

from dpgcli.engine.job import Job
from dpgcli.engine.prompt_lookup import Drafter

PAGE = 32  # tokens


@dataclass(frozen=True)
class StepBudget:
    """The most that one step may hold."""

    sequences: int = 256
    prefill_tokens: int = 512
    draft_tokens: int = 0  # drafts fill a step up to this size, at which it costs little more than one token
    prefix_cache_pages: int = 0  # kept for later prompts to share. Only for weights that never change


@dataclass(eq=False)
class Sequence:
    job: Job
    drafter: Drafter
    pages: list[int] = field(default_factory=list)
    computed: int = 0  # tokens whose keys and values are in the pages


@dataclass(frozen=True, slots=True)
class Chunk:
    """`tokens` of one sequence, from position `start`. They end with its `draft`, if it has one."""

    job: Job
    pages: list[int]
    start: int
    tokens: list[int]
    draft: list[int]

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


def end_to_end(chunks: list[Chunk]) -> tuple[list[int], list[int]]:
    """A step's tokens, and the position of each in its own sequence."""
    tokens = [token for chunk in chunks for token in chunk.tokens]
    return tokens, [at for chunk in chunks for at in range(chunk.start, chunk.end)]


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


class Scheduler:
    """Jobs join and leave at every step. Those whose prompts start alike share those pages."""

    def __init__(self, pages: int, budget: StepBudget) -> None:
        self.waiting: deque[Job] = deque()
        self.running: list[Sequence] = []
        self._budget = budget
        self._free = list(range(pages))[::-1]
        self._ref_counts: Counter[int] = Counter()
        self._page_of: dict[Hashable, int] = {}
        self._key_of: dict[int, Hashable] = {}
        self._prefix_cache: dict[int, None] = {}  # in LRU order, so a page is evicted before its parent

    def plan(self) -> list[Chunk]:
        """The next step's work: a chunk for each running sequence, and for as many new ones as fit."""
        for sequence in [sequence for sequence in self.running if sequence.job.finish_reason]:
            self._cache_prompt(sequence)
            self._release(sequence)
        chunks: list[Chunk] = []
        budget = self._budget.prefill_tokens
        while len(chunks) < len(self.running) or (budget > 0 and self._admit(chunks)):
            sequence = self.running[len(chunks)]
            if chunk := self._next_chunk(sequence, max(budget, 1)):
                chunks.append(chunk)
                budget -= len(chunk.tokens) - 1
                continue
            if self._prefix_cache:
                self._evict_to(0)
                continue
            # Out of pages: the youngest sequence gives its own up, and is computed again later.
            youngest = self.running[-1]
            self._release(youngest)
            if self.running:
                self.waiting.appendleft(youngest.job)
                budget = 0
            else:
                youngest.job.finish("memory")
        return chunks

    def _admit(self, planned: list[Chunk]) -> bool:
        # A job that started beside a half-read prompt would compute the rest of their shared start again.
        if planned and planned[-1].end < planned[-1].job.length:
            return False
        while self.waiting and self.waiting[0].finish_reason:
            self.waiting.popleft()
        if not self.waiting or len(self.running) >= self._budget.sequences:
            return False
        job = self.waiting[0]
        # A page to spare for each running sequence keeps one from being evicted right away.
        if self.running and pages_for(job.length) + len(self.running) > len(self._free):
            return False
        sequence = Sequence(self.waiting.popleft(), Drafter(job))
        # The last token always runs: its logits are needed.
        while sequence.computed + PAGE < len(job.prompt):
            page = self._page_of.get(self._page_key(sequence, len(sequence.pages)))
            if page is None:
                break
            self._ref_counts[page] += 1
            sequence.pages.append(page)
            sequence.computed += PAGE
        self.running.append(sequence)
        return True

    def _next_chunk(self, sequence: Sequence, limit: int) -> Chunk | None:
        job = sequence.job
        start = min(sequence.computed, job.length - 1)  # rejected drafts are overwritten
        generated = start - len(job.prompt)
        tokens = (job.tokens[generated:] if generated >= 0 else job.prompt[start:] + job.tokens)[:limit]
        draft = self._draft(sequence) if start + len(tokens) == job.length and len(tokens) == 1 else []
        end = start + len(tokens) + len(draft)
        if pages_for(end) - len(sequence.pages) > len(self._free):
            return None
        while len(sequence.pages) < pages_for(end):
            sequence.pages.append(self._free.pop())
            self._ref_counts[sequence.pages[-1]] = 1
        # A layer stores all of a step's keys before it reads any, so these can be shared at once.
        for index in range(start // PAGE, min(end, len(job.prompt)) // PAGE):
            key = self._page_key(sequence, index)
            if self._page_of.setdefault(key, sequence.pages[index]) == sequence.pages[index]:
                self._key_of[sequence.pages[index]] = key
        sequence.computed = end
        return Chunk(job, sequence.pages, start, tokens + draft, draft)

    def _draft(self, sequence: Sequence) -> list[int]:
        most = min(self._budget.draft_tokens // len(self.running), sequence.job.tokens_left) - 1
        return sequence.drafter.draft(most) if most > 0 and self._free else []

    def _page_key(self, sequence: Sequence, index: int) -> Hashable:
        before = sequence.pages[index - 1] if index else sequence.job.adapter
        return before, *sequence.job.prompt[index * PAGE : (index + 1) * PAGE]

    def _cache_prompt(self, sequence: Sequence) -> None:
        shareable = takewhile(self._key_of.__contains__, sequence.pages[: self._budget.prefix_cache_pages])
        for page in reversed(list(shareable)):
            self._ref_counts[page] += page not in self._prefix_cache
            self._prefix_cache[page] = self._prefix_cache.pop(page, None)
        self._evict_to(self._budget.prefix_cache_pages)

    def _evict_to(self, most: int) -> None:
        while len(self._prefix_cache) > most:
            del self._prefix_cache[page := next(iter(self._prefix_cache))]
            self._unref(page)

    def _release(self, sequence: Sequence) -> None:
        self.running.remove(sequence)
        for page in reversed(sequence.pages):
            self._unref(page)

    def _unref(self, page: int) -> None:
        self._ref_counts[page] -= 1
        if not self._ref_counts[page]:
            self._free.append(page)
            self._page_of.pop(self._key_of.pop(page, None), None)
