"""Coverage-guided fuzzing of each parser, run by hand. It needs `pip install atheris`.

    python -m tests.fuzz [--seconds 600] [--work FOLDER] [TARGET ...]

A work folder in memory, such as /dev/shm/fuzz, is faster. An input that brings a traceback, a crash
or a hang is kept in the work folder, beside a log. Once it is fixed, add it to FOUND in
tests/test_fuzz.py.
"""

import argparse
import logging
import os
import pkgutil
import random
import re
import shutil
import subprocess
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

AWKWARD = r"""nan inf -inf 1e999 1e308 -1e308 1e38 1e-320 -1 0 1 2 0.5 2147483648 null true [] {}
[[]] "" "\ud800" ² ٣ 1_0 <s> </s> <unk> !NULL \ " ' #""".encode().split()
AWKWARD += [b"", b"9" * 20, b"9" * 400, b"9" * 4400, b"[" * 2000]


def change_field(content, rng):
    """Most changes of single bytes break a text's syntax, and so never reach its meaning."""
    pattern = rng.choice([rb'("[^"\n]*"|[^\s=,:(){}]+)'] * 3 + [rb"(.*\n)"])  # a field or a line
    parts = re.split(pattern, content)
    if fields := parts[1::2]:
        choices = rng.choice([fields, AWKWARD]) if b"=" in pattern else [b"", *fields]
        parts[2 * rng.randrange(len(fields)) + 1] = rng.choice(choices)
    return b"".join(parts)


def fuzz(name, seconds, work):
    """libFuzzer ends the process, so each target has one of its own."""
    import atheris

    import rwlm.kernels

    # Numba cannot compile instrumented code, so the kernels are imported first.
    for module in pkgutil.iter_modules(rwlm.kernels.__path__):
        import_module(f"rwlm.kernels.{module.name}")
    rwlm.kernels.threads.set_threads(1)
    logging.disable()
    shutil.rmtree(work / "files", ignore_errors=True)
    for folder in "files", "corpus":
        (work / folder).mkdir(parents=True, exist_ok=True)
    os.chdir(work / "files")
    with atheris.instrument_imports(include=["rwlm"]):
        from tests.fuzz import targets

        targets.prepare()
        target = targets.TARGETS[name]
        for number, seed in enumerate(targets.seeds(target)):
            assert targets.accepts(target, seed), f"seed {number} is refused"
            (work / "corpus" / f"seed-{number}").write_bytes(seed)
    options = [
        f"-max_total_time={seconds}",
        "-timeout=60",
        "-max_len=8192",
        "-len_control=0",
        "-rss_limit_mb=3000",
    ]
    options += [f"-artifact_prefix={work}/", str(work / "corpus")]

    def mutate(content, size, seed):
        rng = random.Random(seed)
        return (change_field(content, rng) if seed % 2 else atheris.Mutate(content, size))[:size]

    atheris.Setup([sys.argv[0], *options], partial(targets.accepts, target), custom_mutator=mutate)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help="by default, all")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--work", type=Path, default=Path("build/fuzz"))
    parser.add_argument("--here", action="store_true", help="run one target in this process")
    options = parser.parse_args()
    work = options.work.resolve()
    if options.here:
        return fuzz(options.targets[0], options.seconds, work / options.targets[0])
    from tests.fuzz.targets import TARGETS

    work.mkdir(parents=True, exist_ok=True)
    failures = 0
    for name in options.targets or TARGETS:
        command = [sys.executable, "-m", "tests.fuzz", name, "--here", "--work", str(work)]
        with (log := work / f"{name}.log").open("wb") as output:
            command.append(f"--seconds={options.seconds}")
            status = subprocess.call(command, stdout=output, stderr=output)
        summary = re.findall(r"Done \d+ runs.*", log.read_text("latin-1"))
        print(f"{name}: {f'FAILED, see {log}' if status else summary[-1]}", flush=True)
        failures += status != 0
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
