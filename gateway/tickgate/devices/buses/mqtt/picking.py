"""Which of a message's values are fields."""

from collections.abc import Callable, Collection, Mapping

from tickgate.devices.buses.mqtt import makers
from tickgate.devices.buses.mqtt.payloads import Keys, Leaf, name_of, path_of, value_of
from tickgate.kit import Field, Value

_LISTED = 12


class Picker:
    """`named` are the fields of the graph file, and `paths` has those of them that give one."""

    def __init__(
        self,
        fields: Mapping[str, Field],
        named: Collection[str],
        paths: Mapping[str, str],
        only_named: bool,
        report_skipped: Callable[[str, str, str], None],
    ) -> None:
        self._fields, self._paths, self._only_named, self._report = fields, paths, only_named, report_skipped
        self._spellings = {_letters(name): name for name in named if name not in paths}
        self.unseen = {name for name in named if not fields[name].optional and fields[name].kind != "event"}

    def pick(
        self, found: Mapping[Keys, Leaf], prefix: Keys, is_bare: bool, ids: Collection[Keys]
    ) -> dict[str, Value | None]:
        """`prefix` is the part of the topic that tells a device's messages apart. `ids` have named the device."""
        picked = {name: keys for name, path in self._paths.items() if (keys := find(path, found, prefix))}
        taken = set(picked.values())
        for keys, leaf in found.items():
            own = name_of(keys)
            name = name_of(prefix + keys) if prefix else own
            if spelt := self._spellings.get(_letters(name)) or self._spellings.get(_letters(own)):
                picked.setdefault(spelt, keys)
            elif not (self._only_named or keys in taken or keys in ids or makers.NO_READING.fullmatch(own)):
                if name in picked or name in self._paths or not name:
                    advice = "Its name is empty or taken. Give it one, as in fields.NAME = { path = ... }."
                    self._report("value", path_of(keys), advice)
                elif is_bare and isinstance(value_of(leaf, None, True), str):
                    advice = f'If it is a reading, declare it: fields.{name} = {{ kind = "state" }}.'
                    self._report("message that is neither JSON nor a number", str(leaf), advice)
                elif value_of(leaf, None, False) is not None:
                    picked[name] = keys
        self.unseen.difference_update(picked)
        values = {}
        for name, keys in picked.items():
            field = self._fields.get(name)
            is_switch = is_bare or bool(field and field.binary) or bool(makers.SWITCH_KEY.fullmatch(str(keys[-1])))
            value = value_of(found[keys], field, is_switch)
            if value is not None or field is None or field.kind != "event":
                values[name] = value
        return values

    def report_unseen(self, found: Collection[Keys]) -> None:
        for name in sorted(self.unseen)[:1]:
            advice = f'No message has had field "{name}". Set its `path` to one of: {list_paths(found)}.'
            self._report("path that is not there", self._paths.get(name, name), advice)


def find(path: str, found: Collection[Keys], prefix: Keys = ()) -> Keys | None:
    """Letter case counts only where two keys differ in nothing else."""
    folded, near = path.casefold(), None
    for keys in found:
        for spelt in (path_of(keys), path_of(prefix + keys)) if prefix else (path_of(keys),):
            if spelt == path:
                return keys
            if near is None and spelt.casefold() == folded:
                near = keys
    return near


def list_paths(found: Collection[Keys]) -> str:
    paths = [path_of(keys) for keys in found if not makers.NO_READING.fullmatch(name_of(keys))]
    listed = ", ".join(paths[:_LISTED]) + ", …" * (len(paths) > _LISTED)
    return "".join(char if char.isprintable() else "?" for char in listed) or "(none)"


def _letters(name: str) -> str:
    return name.replace("_", "") if not name[-1:].isdigit() else name  # t1_1 is not t11.
