import json
import subprocess
import sys

import pytest

from support.shared import ROOT
from support.sizes import tries


@pytest.mark.drill
def test_kills_at_random_moments_lose_nothing_committed_and_count_nothing_twice():
    kills = tries(20, 50)
    command = [sys.executable, ROOT / "tools/crash_drill.py", f"--kills={kills}"]
    drill = subprocess.run(command, capture_output=True, text=True, check=False)
    assert drill.returncode == 0, drill.stdout + drill.stderr
    result = json.loads(drill.stdout)
    assert result["kills"] == kills
    assert result["lives"] > 0.8 * kills
    assert result["readings"] > result["records"]  # The spool was blurring.
