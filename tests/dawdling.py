"""python -m tests.dawdling FILE ARGUMENTS: rwlm, which trains slowly once FILE exists.

So a test that waits for that file has ample time to send its signal.
"""

import sys
import time
from pathlib import Path

import pytest

from rwlm.cli import main
from tests.runs import before_updates

if __name__ == "__main__":
    awaited = Path(sys.argv.pop(1))
    before_updates(pytest.MonkeyPatch(), lambda *_: time.sleep(0.2 * awaited.exists()))
    main()
