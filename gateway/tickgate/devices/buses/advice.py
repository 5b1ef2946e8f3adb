"""Fixes that more than one bus suggests."""

import errno
import os
import pwd
import re
from contextlib import suppress
from pathlib import Path


def user_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def owning_group(path: str) -> str | None:
    """None if it is root's, or cannot be told."""
    import grp

    try:
        group_id = Path(path).stat().st_gid
        return grp.getgrgid(group_id).gr_name if group_id else None
    except (OSError, KeyError):
        return None


def permission_denied(path: str, usual_group: str, code: int | None = None) -> str:
    if code == errno.EPERM:  # From a device policy. A file's own permissions give EACCES.
        return _denied_by_sandbox(path)
    group = owning_group(path) or usual_group
    return f'{path}: permission denied. Add user "{user_name()}" to group "{group}".'


def _denied_by_sandbox(path: str) -> str:
    allowed = path
    with suppress(OSError):
        major = os.major(Path(path).stat().st_rdev)
        characters = Path("/proc/devices").read_text().partition("Block devices")[0]
        if names := re.findall(rf"^ *{major} ([^/\s]\S*)$", characters, re.MULTILINE):
            allowed = f"char-{names[-1]}"  # Unlike a path, it holds for a device that is plugged in later.
    return (
        f"{path}: the service's sandbox denies it. Restart the service, if the device's driver was loaded after it. "
        f"Else run `sudo systemctl edit tickgate`, and put DeviceAllow={allowed} rw under [Service]. "
        "A container needs --device."
    )
