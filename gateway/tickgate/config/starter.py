"""The graph file that a gateway begins with."""

import json


def starter_graph(name: str | None = None) -> str:
    naming = (
        f"name = {json.dumps(name, ensure_ascii=False)}" if name else '# name = "shed"  # By default the host name.'
    )
    return f"""\
# What tickgate reads, and where that goes. Change it here, or with `tickgate scan --add`, `add`, `set` and `remove`.

[gateway]
{naming}
memory = "256MB"

# This machine's own temperature, load, memory and disk.
[source.host]
driver = "system"
every = "1m"
"""
