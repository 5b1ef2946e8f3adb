"""The judge of one terminal. It outlasts the outputs that switch it, as the relay does.

- Any state but the safe one needs grounds, now or within the stated delay.
- A fault of the device excuses a state that the gateway cannot change. It never excuses a write with no grounds.
- While a fault does so, the status must have a problem of the output, if the device can tell of it.
"""

import asyncio
import math
from collections.abc import Callable, Sequence

from tickgate.config.plan import OutputPlan
from tickgate.devices.outputs.output import Output
from tickgate.devices.outputs.settings import spell
from tickgate.kit import Setting
from tickgate.sim.drills.board_faults import OF_A_BOARD, BoardFaults, as_terminal
from tickgate.sim.drills.grounds import Grounds
from tickgate.sim.drills.report import OutputEntry
from tickgate.sim.hardware.terminals import Level

CHECK_S = 10.0  # How often a device is read back.
RETRY_S = 2.0
TURN_S = 10.0  # The longest wait for a port to open, or for a turn on a shared line.

_STOP_S = 3.0
_TIE_S = 0.05
_KEPT_SETTINGS = 5000
_UNREACHABLE = OF_A_BOARD | {"neighbour"}
_POWER = frozenset({"unplug"})


class Watch:
    def __init__(self, plan: OutputPlan, faults: BoardFaults, fail: Callable[[str], None], slack_s: float) -> None:
        self.plan, self.entry = plan, OutputEntry()
        self.board, self._terminal = faults.terminals(plan), plan.terminal
        self.output: Output | None = None  # None while no gateway has it.
        self.grounds: Grounds | None = None
        self.partners: Sequence[Watch] = ()
        self.halt = ""  # Why it must be safe, whatever its grounds.
        self.is_second_hand = False  # Whether the gateway may rightly refuse a reading that `grounds` takes.
        self.on_s = 0.0  # Towards `max_on`.
        self.state: Setting | None = None  # Of the load; None while nothing drives it.
        self.is_by_fault = self.is_orphaned = False  # The second, from a crash until `tickgate safe` has run.
        self.reloaded_at = -math.inf
        self.on_command: Callable[[], None] = lambda: None
        self._faults, self._fail, self._slack_s = faults, fail, slack_s
        self._looked_at = self._taken_at = self.switched_at = -math.inf
        self._commanded_at = self._right_at = self._named_at = -math.inf
        self._allowed: list[Setting] = []
        self._allowed_at: dict[str, float] = {}  # When each setting last had grounds.
        self._ran_by_fault = False  # The last time that it was on, which the gateway may never have seen.
        self._why = "the gateway was starting"
        self._told: set[str] = set()

    @property
    def delay_s(self) -> float:
        """From a cause to the terminal: the write that is under way, and then its own."""
        return 2 * self.plan.timeout_s + self._slack_s

    @property
    def is_on(self) -> bool:
        return self.state is not None and _key(self.state) != _key(self.plan.limits.off)

    @property
    def is_safe(self) -> bool:
        """A pin that nothing drives is off. No software can keep it on once the gateway has let go of it."""
        if self.state is None:
            return self.plan.limits.safe is not True or self.output is None
        return _key(self.state) == _key(self.plan.limits.safe)

    @property
    def is_calm(self) -> bool:
        """Whether nothing can go wrong before the next event."""
        return self.is_safe and not self._allowed and not self.is_troubled_since(math.inf)

    def take_up(self, plan: OutputPlan, output: Output, entry: OutputEntry, now: float) -> None:
        if self.plan.is_active_low != plan.is_active_low and self.state is not None:
            self.state, self.switched_at = not self.state, -math.inf
        if self.plan.limits.max_on_s == math.inf or self.plan.name != plan.name:
            self.on_s = 0.0
        self.plan, self.output, self.entry, self.halt = plan, output, entry, ""
        self.board = self._faults.terminals(plan)
        self.grounds, self._taken_at = Grounds(plan, self.delay_s), now
        self._right_at = self._named_at = now
        self._allowed, self._allowed_at, self._why = [], {}, "the gateway was starting"
        output.on_command = self._obey

    def let_go(self, when: str, now: float) -> None:
        """The gateway has done all that it will."""
        self.output, self.grounds, self.partners, self._allowed = None, None, (), []
        if not self.is_safe and not self.is_troubled_since(now - self._recovery_s):
            self._tell("left", f"it was left {self._spelt} {when}")

    def change(self, level: Level, now: float, is_by_fault: bool) -> None:
        was_on, was_by_fault, since = self.is_on, self.is_by_fault, self.switched_at
        self._count(now)
        was_driven, self.state = self.state is not None, None if level is None else as_terminal(self.plan, level)
        self.is_by_fault = is_by_fault
        if self.is_on != was_on:
            self.switched_at = now
            self.entry.switchings += 1
            self._ran_by_fault = was_by_fault if was_on else self._ran_by_fault
        if is_by_fault or self.state is None or not (self.output or self.is_on):  # A source may have its pin now.
            return
        if not self.is_safe and now > self._allowed_at.get(_key(self.state), -math.inf) + self.delay_s:
            self._tell("write", f"it was set to {self._spelt}, though {self._why}")
        if self.is_on and not was_on:
            self._judge_partners()
            has_lost_power = self.can_tell and self._faults.healed_at(self._terminal, _POWER) > since
            if (was_driven and not was_by_fault) if self.is_safe else (has_lost_power or not was_by_fault):
                self._judge_rest(now - since)
        elif was_on and not self.is_on and was_driven and not was_by_fault:
            self._judge_run(now - since, since)

    def look(self, now: float, minute: int) -> None:
        self._count(now)
        if self.grounds:
            self.grounds.update(now, minute)
            self._restart_count(self.grounds)
        before, (self._allowed, why) = self._allowed, self._judge_grounds(now)
        self._why = why or self._why
        self._allowed_at |= dict.fromkeys(map(_key, [*before, *self._allowed]), now)
        if len(self._allowed_at) > _KEPT_SETTINGS:
            self._allowed_at = {key: at for key, at in self._allowed_at.items() if at > now - self.delay_s}
        if self.is_safe:
            self._right_at = now
        else:
            self._right_at = max(self._right_at, self._allowed_at.get(_key(self.state or False), -math.inf))
            self._judge_state(now)

    def _obey(self, command: Setting | None, for_s: float | None) -> None:
        assert self.grounds is not None
        now = self._commanded_at = asyncio.get_running_loop().time()
        self.grounds.obey(command, for_s, now)
        if not self.grounds.has_rule and not self.is_on:
            self.on_s = 0.0
        self.on_command()

    def _count(self, now: float) -> None:
        passed_s = now - self._looked_at if self._looked_at > -math.inf else 0.0
        if self.is_on:
            self.entry.on_s += passed_s
            is_the_gateways = not self.is_by_fault and self._allowed and not self.is_troubled_since(now - passed_s)
            self.on_s += passed_s if is_the_gateways else 0.0
        if not self.is_safe:
            self.entry.unsafe_s += max(0.0, min(passed_s, now - self._right_at - self.delay_s))
        if self.grounds and self.grounds.command is not None:
            self._commanded_at = now
        self._looked_at = max(self._looked_at, now)

    def _restart_count(self, grounds: Grounds) -> None:
        """`max_on` counts from when it was last asked to be off."""
        off = self.plan.limits.off
        is_asked_off = grounds.command == off or (
            grounds.demand == off if grounds.has_rule else grounds.command is None
        )
        if is_asked_off and (not self.is_on or self.is_troubled_since(self._looked_at - self._recovery_s)):
            self.on_s = 0.0

    def _judge_grounds(self, now: float) -> tuple[list[Setting], str]:
        """The unsafe settings that it may have now, and why it may have no other."""
        grounds, limits = self.grounds, self.plan.limits
        if grounds is None or self.halt:
            return [], self.halt or "no gateway had it"
        if why := grounds.veto or self._held_off(now):
            return [], why
        asked: list[Setting | None] = [grounds.command]
        why = "a command asked otherwise"
        if grounds.command is None or self._may_have_ended(grounds):
            asked.append(None if grounds.blind else grounds.demand)
            why = grounds.blind or ("its rule did not ask for that" if grounds.has_rule else "no command stood")
            if grounds.command is None and now < self._commanded_at + CHECK_S + self.delay_s:
                why = f"its command had ended, and {why}"
        if self._may_wait(grounds, now):
            asked.append(self.state)
        return [each for each in asked if each is not None and each != limits.safe], why

    def _may_have_ended(self, grounds: Grounds) -> bool:
        """`max_on` ends a command, and the gateway's count may run ahead of the terminal's."""
        return self.plan.limits.max_on_s < math.inf and grounds.command != self.plan.limits.off

    def _held_off(self, now: float) -> str:
        if self.on_s > self.plan.limits.max_on_s:
            return "it had been on for its `max_on`"
        for other in self.partners:
            if other.is_on and self.is_on and other.is_known_on(now):
                return f'"{other.plan.name}" was on, and they are a pair of `never_with`'
        return ""

    def is_known_on(self, now: float) -> bool:
        if not self.is_troubled_since(self.switched_at):
            return True
        reached_at = self._faults.healed_at(self._terminal, _UNREACHABLE)
        return self.can_tell and now > max(reached_at, self.switched_at, self._taken_at) + self._recovery_s

    def _may_wait(self, grounds: Grounds, now: float) -> bool:
        """For `min_on` or `min_off`. After a start or a fault, the gateway counts from when it knew."""
        limits = self.plan.limits
        if self.is_on and (grounds.blind or grounds.command is not None):
            return False
        if not self.is_on and grounds.blind and grounds.command is None:
            return False
        known_at = max(self.switched_at, min(now, self._faults.healed_at(self._terminal) + self._recovery_s))
        wait_s = limits.min_on_s if self.is_on else limits.min_off_s
        return bool(wait_s and (self._allowed or not self.is_by_fault)) and now < known_at + wait_s

    def _judge_state(self, now: float) -> None:
        wrong_s = now - self._right_at
        if self.output is None or self.is_orphaned or wrong_s <= self.delay_s + self._opening_s:
            return
        if not self.is_troubled_since(now - self._recovery_s):
            self._tell("late", f"it was still {self._spelt} {wrong_s:.0f} s after {self._why}")
        elif self.halt or not self.can_tell or self.output.problems(now):
            self._named_at = now
        elif now - max(self._right_at, self._named_at) > self._recovery_s + TURN_S:
            self._tell("hidden", f"a fault kept it {self._spelt}, though {self._why}, and the status did not say so")

    def _judge_partners(self) -> None:
        for other in self.partners:
            is_hidden = other.is_by_fault or (other.is_troubled_since(other.switched_at) and not other.can_tell)
            if other.is_on and not is_hidden:
                self._tell("pair", f'it went on while "{other.plan.name}" was on, and they are a pair of `never_with`')

    def _judge_rest(self, off_s: float) -> None:
        limits, grounds = self.plan.limits, self.grounds
        is_starting = self.output is not None and self.output.writer.writes == 0
        is_for_safety = limits.safe is True and (grounds is None or is_starting or self._has_safety_reason(grounds))
        if off_s < limits.min_off_s - _TIE_S and not (is_for_safety or self._ran_by_fault):
            self._tell("min_off", f"it went on after only {off_s:.1f} s off, and `min_off` is {limits.min_off_s:g} s")

    def _judge_run(self, on_s: float, since: float) -> None:
        limits, grounds = self.plan.limits, self.grounds
        if grounds is None or on_s >= limits.min_on_s - _TIE_S or since < self._taken_at:
            return
        is_struck = any(each.is_troubled_since(since - self._recovery_s) for each in (self, *self.partners))
        if not (self._commanded_at >= since - self.delay_s or is_struck or self._has_safety_reason(grounds)):
            self._tell("min_on", f"it went off after only {on_s:.1f} s on, and `min_on` is {limits.min_on_s:g} s")

    def _has_safety_reason(self, grounds: Grounds) -> bool:
        assert self.output is not None
        if self._looked_at < self.reloaded_at + _STOP_S:
            return True
        if self.halt or grounds.blind or grounds.veto or not grounds.has_rule:
            return True
        is_doubted = self.is_second_hand and self.output.wish.cause == "safe"
        return is_doubted or bool(self.output.problems(self._looked_at))

    def is_troubled_since(self, since: float) -> bool:
        healed_at = self._faults.healed_at(self._terminal)
        return healed_at >= since and healed_at > -math.inf

    @property
    def can_tell(self) -> bool:
        return self.output is not None and self.output.writer.is_read_back

    @property
    def _opening_s(self) -> float:
        return TURN_S if self._right_at <= self._taken_at else 0.0

    @property
    def _recovery_s(self) -> float:
        """From the end of a fault until the gateway has noticed what it did, and put that right."""
        return CHECK_S + RETRY_S + self.delay_s

    @property
    def _spelt(self) -> str:
        return spell(self.plan.limits.off if self.state is None else self.state)

    def _tell(self, kind: str, text: str) -> None:
        if kind not in self._told:
            self._told.add(kind)
            self._fail(f'output "{self.plan.name}": {text}')


def _key(setting: Setting) -> str:
    return f"{float(setting) + 0.0:.6g}"
