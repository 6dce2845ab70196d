"""Train on the Penn Treebank, measure perplexity, and rescore a recogniser's n-best lists."""

import os
import shlex
import subprocess
import sys

from examples.treebank_text import WORK, write_treebank

LISTS = "examples/asr/nbest.jsonl.gz --format jsonl --lm-scale 9.5 --word-penalty -0.4308"
STEPS = {
    "Train": "train work/ptb.rwlm --train work/train.txt --dev work/valid.txt "
    "--config configs/ptb-rescore.toml --overwrite",
    "Perplexity on the test text": "evaluate-perplexity work/ptb.rwlm work/test.txt",
    "First pass": f"nbest-rescore work/ptb.rwlm {LISTS} --lambda 0 -o work/before.txt",
    "Rescored": f"nbest-rescore work/ptb.rwlm {LISTS} --lambda 1 -o work/after.txt",
    "Word error rate before": "wer examples/asr/ref.txt work/before.txt",
    "Word error rate after": "wer examples/asr/ref.txt work/after.txt",
}

if __name__ == "__main__":
    write_treebank()
    os.chdir(WORK.parent)
    for title, arguments in STEPS.items():
        print(f"\n# {title}\n$ rwlm {arguments}", flush=True)
        if status := subprocess.call([sys.executable, "-m", "rwlm", *shlex.split(arguments)]):
            sys.exit(status)
