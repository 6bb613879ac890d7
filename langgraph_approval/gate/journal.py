"""What was asked and how far each call has come, kept beside the checkpoint at which it paused.

A resume restarts a task from its top, under whatever rules hold by then. The journal is how the call knows its past.
Records are only ever added, and the most advanced one counts, so racing resumes cannot undo each other.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from langgraph_approval.gate.errors import SetupError
from langgraph_approval.gate.private import Task
from langgraph_approval.gate.steps import Steps
from langgraph_approval.rules.words import DecisionType

VERSION = 1
CHANNEL = "__approval__"
UNASKED = -1

Stage = Literal["asked", "paused", "started", "done"]
"""`paused`: the tool itself, or a subagent in it, stopped to ask something."""
_STAGES: tuple[Stage, ...] = ("asked", "paused", "started", "done")


@dataclass(frozen=True, kw_only=True)
class Record:
    ns: str
    key: str
    stage: Stage
    call_id: str | None = None
    message_id: str | None = None
    round: int = UNASKED
    """How many requests this call has had before the current one."""
    entry: int = 0
    """How often the tool has paused under this request."""
    ran: bool = False
    """Whether the tool was ever started for this call."""

    shown: str = ""
    """A digest of the tool's signature and of the model's arguments when the request was made."""
    args: dict[str, Any] | None = None
    """The arguments as a person edited them."""
    asked_at: float = 0
    requester: str | None = None
    reason: str = ""
    description: str = ""
    notice: str | None = None
    decisions: Sequence[DecisionType] = ()
    needs: Sequence[dict[str, Any]] = ()
    """What each policy demanded, deadlines included."""
    follows: str | None = None
    """The earlier request whose approvals carry over."""
    after_idless: bool = False

    answers: Sequence[Any] = ()
    """To the tool's own questions, if it shares its task with other calls."""
    grants: dict[str, Any] = field(default_factory=dict)
    result: Any = None

    @property
    def progress(self) -> tuple[int, ...]:
        # A known result beats the new request of a rival that could not see it yet.
        return self.stage == "done", self.round, self.entry, _STAGES.index(self.stage)


def read(saved: Iterable[dict[str, Any]]) -> list[Record]:
    """Saved records, the least advanced first."""
    records = []
    for fields in map(dict, saved):
        if (version := fields.pop("version")) != VERSION:
            raise SetupError(f"This call was paused in format {version}. Upgrade langgraph-approval to resume it.")
        records.append(Record(**fields))
    return sorted(records, key=lambda record: record.progress)


def records(task: Task) -> dict[tuple[str, str], Record]:
    """The current record of each call in this step, by namespace and key."""
    memo = task.step_memo
    if CHANNEL not in memo:
        saved = task.saved(CHANNEL)
        memo.setdefault(CHANNEL, {(record.ns, record.key): record for record in read(saved)} if saved else {})
    current: dict[tuple[str, str], Record] = memo[CHANNEL]
    return current


def save(task: Task, new: Sequence[Record]) -> Steps[None]:
    """Write the records, and wait until the checkpointer has them."""
    records(task).update({(record.ns, record.key): record for record in new})
    if new and task.checkpointer:
        yield task.save(
            CHANNEL, [{"version": VERSION, **{k: v for k, v in vars(r).items() if v or k in _KEPT}} for r in new]
        )


_KEPT = ("key", "round", "args", "result")
"""Fields for which an empty value differs from the default."""
