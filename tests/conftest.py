import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def rwlm_cli():
    """Run the command line in a process of its own, and check its exit status."""

    def run(*arguments, status=0, stdin=None, env=None, cwd=None):
        result = subprocess.run(
            [sys.executable, "-m", "rwlm", *map(str, arguments)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            env={**os.environ, "PYTHONPATH": str(ROOT), **(env or {})},
            cwd=cwd,
            check=False,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def shared():
    """Reference data that may lie beside the checkout. Tests that need it skip without it."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("no reference data beside the checkout")
    return folder


@pytest.fixture
def runs(tmp_path):
    from tests.runs import Runs

    return Runs(tmp_path)
