"""What the gate should do, with no graph, no checkpoint and none of the gate's code."""

from dataclasses import dataclass, field

OUTPUT = {"look": "found {}", "send": "sent to {}", "pay": "paid {:g}"}


@dataclass(eq=False)
class Call:
    tool: str
    value: object
    asked: bool = False
    failures: int = 0
    told: str | None = None
    """Part of its result, once it has one."""


@dataclass(eq=False)
class Turn:
    calls: list[Call]
    mode: str
    grants: set
    earned: set = field(default_factory=set)
    """Grants that count once the whole turn has finished."""


class Reference:
    def __init__(self):
        self.rules = {"look": "allow", "send": "ask", "pay": "ask"}
        self.mode, self.grants = "always_ask", set()
        self.script, self.turn = [], None
        self.runs, self.last_results = [], []

    @property
    def waiting(self):
        return [call for call in self.turn.calls if call.told is None] if self.turn else []

    def say(self, script, mode):
        self.turn, self.script = None, list(script)
        self.set_mode(mode or self.mode)
        self._begin(self.script.pop(0))

    def set_mode(self, mode):
        if mode != self.mode:
            self.mode, self.grants = mode, set()
            if self.turn:
                self.turn.mode, self.turn.grants, self.turn.earned = mode, set(), set()

    def fork(self, turn):
        """The same calls as new ones, under the thread's settings of that time and today's rules."""
        self.mode, self.grants = turn.mode, turn.grants
        self._begin([(call.tool, call.value) for call in turn.calls])

    def resume(self, decisions):
        """`decisions` maps a call to the choice and the value that it leaves."""
        if self.turn is None:
            return
        for call in self.waiting:
            verdict = self._verdict(call, self.turn)
            if verdict == "refuse":
                self._turn_down(call)
            elif call in decisions:
                self._decide(call, *decisions[call])
            elif verdict == "run" and not call.asked:
                self._run(call, call.value)
            else:
                call.asked = True
        if not self.waiting:
            self.grants, self.last_results, self.turn = self.grants | self.turn.earned, self.turn.calls, None
            if self.script:
                self._begin(self.script.pop(0))

    def approve_and_fail(self):
        """Whether the only waiting call gets as far as its tool."""
        [call] = self.waiting
        if self._verdict(call, self.turn) == "refuse":
            self.resume({})
            return False
        self.runs.append((call.tool, call.value))
        call.failures += 1
        return True

    def free_to_repeat(self, turn):
        """LangGraph reruns a replayed step, so calls that nobody was asked about go by today's rules."""
        return [(c.tool, c.value) for c in turn.calls if not c.asked and self._verdict(c, turn) == "run"]

    def _begin(self, calls):
        self.turn = Turn([Call(*each) for each in calls], self.mode, self.grants)
        self.resume({})

    def _verdict(self, call, turn):
        state = self.rules[call.tool]
        if state in ("disabled", "denied"):
            return "refuse"
        granted = {(call.tool, call.value), (call.tool, None)} & turn.grants
        return "run" if state == "allow" or turn.mode == "full_access" or granted else "ask"

    def _decide(self, call, choice, value):
        if choice == "reject":
            self._turn_down(call)
        elif choice == "respond":
            call.told = "Done by hand."
        else:
            self._run(call, value)
            if choice == "tool":
                self.turn.earned.add((call.tool, None))
            elif choice == "same_arguments" or self.mode == "allow_same_arguments":
                self.turn.earned.add((call.tool, value))

    def _run(self, call, value):
        self.runs.append((call.tool, value))
        call.told = OUTPUT[call.tool].format(value)

    def _turn_down(self, call):
        call.told = "may have run" if call.failures else "did not run"
