"""The keys that the gate keeps in a thread's state."""

from collections.abc import Sequence
from typing import Annotated, Any, NotRequired, Self, TypedDict

from langchain_core.messages import AnyMessage
from langgraph.channels import BaseChannel
from langgraph.errors import EmptyChannelError
from pydantic import BaseModel, ConfigDict

from langgraph_approval.gate.history import keep_valid

MODE, PLAN, GRANTS = KEYS = ("approval_mode", "approval_plan", "approval_grants")


class ChosenMode(str):
    """A mode that knows how often the thread has changed modes, so that going there and back still ends its grants."""

    changes = 0


class Setting(BaseChannel[Any, Any, Any]):
    """Holds the latest value. LangGraph's own channel refuses two, as come from two resumes with updates."""

    __slots__ = ("value",)

    def __init__(self, typ: Any, key: str = "") -> None:
        self.typ, self.key = typ, key
        self.value: Any = None

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    @property
    def ValueType(self) -> Any:
        return self.typ

    @property
    def UpdateType(self) -> Any:
        return self.typ

    def copy(self) -> Self:
        twin = type(self)(self.typ, self.key)
        twin.value = self.value
        return twin

    def from_checkpoint(self, checkpoint: Any) -> Self:
        restored = type(self)(self.typ, self.key)
        if isinstance(checkpoint, dict | bool | str | int):  # Anything else is LangGraph's mark for "never set".
            restored.value = checkpoint
        return restored

    def update(self, values: Sequence[Any]) -> bool:
        for value in values:
            if value is not None:
                self.value = self.merge(value)
        return bool(values)

    def merge(self, value: Any) -> Any:
        return value if isinstance(value, bool) else str(value)

    def is_available(self) -> bool:
        return self.value is not None

    def get(self) -> Any:
        if self.value is None:
            raise EmptyChannelError
        return self.value


class ModeSetting(Setting):
    __slots__ = ()

    def merge(self, value: Any) -> Any:
        changes = self.value["changes"] + (self.value["mode"] != value) if self.value else getattr(value, "changes", 0)
        return {"version": 1, "mode": str(value), "changes": changes}

    def get(self) -> ChosenMode:
        mode = ChosenMode(super().get()["mode"])
        mode.changes = self.value["changes"]
        return mode

    def checkpoint(self) -> Any:
        return self.value or super().checkpoint()


class GrantsSetting(Setting):
    """Updates are merged by id, so parallel calls can each add one. `None` revokes."""

    __slots__ = ()

    def merge(self, value: Any) -> Any:
        merged = (self.value or {}) | (value if isinstance(value, dict) else {})
        return {key: grant for key, grant in merged.items() if isinstance(grant, dict)}


CHANNELS = (ModeSetting, Setting, GrantsSetting)

MessagesKey = Annotated[list[AnyMessage], keep_valid]
ModeKey = Annotated[str | None, ModeSetting]
PlanKey = Annotated[bool | None, Setting]
GrantsKey = Annotated[dict[str, Any] | None, GrantsSetting]


class ApprovalState(TypedDict):
    """Use it in place of `MessagesState`."""

    messages: MessagesKey
    approval_mode: NotRequired[ModeKey]
    approval_plan: NotRequired[PlanKey]
    approval_grants: NotRequired[GrantsKey]


class ApprovalFields(BaseModel):
    """The gate's keys as a base for a Pydantic state. Declare the messages yourself, as a `MessagesKey`."""

    model_config = ConfigDict(defer_build=True)

    approval_mode: ModeKey = None
    approval_plan: PlanKey = None
    approval_grants: GrantsKey = None
