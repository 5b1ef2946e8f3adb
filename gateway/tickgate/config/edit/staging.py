"""A graph that is to replace another: read as if it lay in that one's place, and then put there."""

import os
import re
from contextlib import suppress
from pathlib import Path

from tickgate.config.edit.saving import write_all
from tickgate.config.graph import load_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.kit._texts import LISTING, remembering


class Staged:
    """Each file that it needs is taken from beside `file` if it is there, and otherwise from beside `target`.

    Nothing outside the target's folder is ever written, and nothing is deleted. Raises InvalidGraph.
    """

    def __init__(self, file: Path, target: Path) -> None:
        self.file, self.target = file, _absolute(target)
        self._twins: dict[Path, Path] = {}
        try:
            with remembering({}, self._twin_of) as self.texts:
                self.plan = load_graph(self.target)
        except InvalidGraph as errors:
            raise InvalidGraph(self._with_own_names(str(errors))) from None
        self.warnings = [*map(self._with_own_names, self.plan.warnings), *self._left_out()]

    def files(self) -> dict[Path, str]:
        return {Path(name): text for name, text in self.texts.items() if not name.startswith(LISTING)}

    def to_write(self) -> dict[Path, str]:
        """Those that differ, the graph's own file last."""
        copied = {path: text for path, text in reversed(self.files().items()) if self._is_copied(path)}
        return {path: text for path, text in copied.items() if not holds(path, text)}

    def write(self) -> None:
        """Raises OSError."""
        contents = {path: text.encode() for path, text in self.to_write().items()}
        for path in contents:
            for folder in reversed(path.parents):
                if not folder.exists():
                    folder.mkdir()
                    folder.chmod(0o755)  # Whatever the umask, the service must get in.
        write_all(contents, like=self.target)

    def _is_copied(self, path: Path) -> bool:
        return path in self._twins and self._twins[path].resolve() != path.resolve()

    def _beside(self, path: Path) -> Path:
        return self.file.parent / os.path.relpath(path, self.target.parent)

    def _twin_of(self, named: Path) -> Path | None:
        path = _absolute(named)
        twin = self.file if path == self.target else self._beside(path)
        if twin != self.file:
            if not path.is_relative_to(self.target.parent) or not os.access(twin, os.F_OK):
                return None
            if not twin.is_dir() and twin.stat().st_uid not in (0, os.geteuid(), self.file.stat().st_uid):
                raise InvalidGraph(f"{twin}: it is another user's than {self.file.name}. Use a folder of your own")
        self._twins[path] = twin
        return twin

    def _with_own_names(self, text: str) -> str:
        """An error must lead to the file that has to be mended."""

        def rename(found: re.Match[str]) -> str:
            return str(self._twins.get(_absolute(Path(found[0])), found[0]))

        return re.sub(rf"{re.escape(str(self.target.parent))}/[^:\n]*?(?=:)", rename, text)

    def _left_out(self) -> list[str]:
        named = [_absolute(path) for path, key in self.plan.named_files.items() if key != "class"]
        warnings = []
        for path in [*named, *(path for path in self.files() if path not in self._twins)]:
            beside = self._beside(path)
            with suppress(OSError):
                if beside.is_file() and (not path.exists() or beside.read_bytes() != path.read_bytes()):
                    warnings.append(f"warning: {beside} is not copied. If it is meant, put it at {path} yourself")
                elif path.parent != self.target.parent and path.parent in self._twins and not beside.exists():
                    warnings.append(f"warning: {path} is still included. If it is not meant, delete it")
        return warnings


def holds(path: Path, text: str) -> bool:
    try:
        found = path.read_bytes().decode("utf-8-sig", errors="replace")
    except FileNotFoundError:
        return False
    return found == text or (path.suffix == ".py" and found.replace("\r\n", "\n") == text)  # As Python reads it.


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (as texts are remembered)
