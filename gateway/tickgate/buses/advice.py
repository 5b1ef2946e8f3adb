"""Fixes that more than one bus suggests."""

import grp
import os
import pwd
from pathlib import Path


def user_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def permission_denied(path: str, usual_group: str) -> str:
    try:
        group_id = Path(path).stat().st_gid
        group = grp.getgrgid(group_id).gr_name if group_id else usual_group
    except (OSError, KeyError):
        group = usual_group
    return f'{path}: permission denied. Add user "{user_name()}" to group "{group}".'
