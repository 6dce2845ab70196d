"""Kill a run 50 times at random moments, resume it each time, and compare it with an unbroken one.

python -m benchmarks.kills
"""

import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KILLS = 50
OPTIONS = (
    "--train text --dev dev --layers embed:32,lstm:32 --output sampled --samples 32 --epochs 200 "
    "--batch-size 8 --sequence-length 16 --dropout 0.2 --threads 1 --resume"
)


def start(folder: Path, model: str, *options: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "rwlm", "train", model, *OPTIONS.split(), *options]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)


def main() -> None:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for text, count in ("text", 1500), ("dev", 50):
            starts = (rng.randrange(300) for _ in range(count))
            lines = (" ".join(f"w{s + i}" for i in range(rng.randint(1, 12))) for s in starts)
            (folder / text).write_text("\n".join(lines), "utf-8")
        assert start(folder, "unbroken").wait() == 0
        log, while_writing = folder / "killed.log.jsonl", 0
        log.touch()
        for kill in range(KILLS):
            size = log.stat().st_size
            # With a checkpoint every few updates, many kills fall in the middle of a write.
            run = start(folder, "killed", "--checkpoint-minutes", "0.0001")
            while kill % 10 and log.stat().st_size == size and run.poll() is None:
                time.sleep(0.001)  # all but every tenth wait for start-up to end
            time.sleep(rng.uniform(0, 0.3))
            run.kill()
            assert run.wait() == -signal.SIGKILL, "the run ended before it was killed"
            while_writing += any(folder.glob(".partial*"))
        assert start(folder, "killed").wait() == 0
        entries = map(json.loads, log.read_text("utf-8").splitlines())
        steps = {entry["step"] for entry in entries if entry["event"] == "start"}
        same = (folder / "killed").read_bytes() == (folder / "unbroken").read_bytes()
        left = sorted(path.name for path in folder.iterdir() if path.name.startswith("."))
    print(
        f"{KILLS} kills, {while_writing} with a file half written, {len(steps)} points resumed from"
    )
    print(f"the same model to the byte: {same}; files left over: {left}")
    sys.exit(not same or bool(left))


if __name__ == "__main__":
    main()
