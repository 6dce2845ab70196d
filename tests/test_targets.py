"""The kernels at each narrower vector width that this machine can run, by setting Numba's CPU."""

import os
import subprocess
import sys

import pytest

from rwlm.kernels import target
from tests.conftest import ROOT

AVX2 = "+sse4.2,+avx,+avx2,+fma"
TARGETS = {
    "portable": (4, ""),
    "avx2": (8, AVX2),
    "avx2-vnni": (8, f"{AVX2},+avxvnni"),
    "avx512": (16, f"{AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl"),
}


@pytest.mark.skipif(not target.X86, reason="these are x86 targets")
@pytest.mark.parametrize("name", TARGETS)
def test_target(name):
    lanes, features = TARGETS[name]
    if not {feature[1:] for feature in features.split(",") if feature} <= target.FEATURES:
        pytest.skip(f"this CPU cannot run {name}")
    settings = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    tests = "tests/test_kernels.py", "tests/test_gradients.py"
    chosen = "not each_task and not sampled and not dropout"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *tests, "-k", chosen],
        env={**os.environ, **settings, "EXPECTED_LANES": str(lanes)},
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
