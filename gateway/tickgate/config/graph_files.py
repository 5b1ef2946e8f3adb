"""Every file that a graph needs, for whoever copies it elsewhere."""

import os
from pathlib import Path
from typing import Literal

from tickgate.config.graph import load_graph
from tickgate.kit._texts import LISTING, remembering

Kind = Literal["text", "secret", "other"]

_PUBLIC = ("ca_file", "cert_file")


def files_of(graph: Path) -> dict[Path, Kind]:
    """By absolute path, the graph first. Raises InvalidGraph.

    "text" is the graph, vars.toml, and its included files, profiles and Python code. A "secret" is what a key such as
    `password_file` names, and "other" is a certificate or a recording. Those two kinds may not exist.
    """
    with remembering({}) as texts:
        plan = load_graph(graph)
    files: dict[Path, Kind] = {Path(name): "text" for name in texts if not name.startswith(LISTING)}
    for file, key in plan.named_files.items():
        if key == "file" or key.endswith("_file"):
            kind: Kind = "other" if key in ("file", *_PUBLIC) else "secret"
            files.setdefault(Path(os.path.abspath(file)), kind)  # noqa: PTH100 (as texts are remembered)
    return files
