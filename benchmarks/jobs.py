"""The jobs that rwlm and PyTorch are both given."""

import argparse
from pathlib import Path

CLIP = 0.25
WARM_UP_SENTENCES = 100


def read_job() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("job", choices=["train", "score", "score-singly"])
    parser.add_argument("text", type=Path)
    parser.add_argument("--vocab-text", type=Path, required=True, help="text that gives the words")
    parser.add_argument("--cell", default="lstm")
    parser.add_argument("--output", default="full", help="or adaptive (PyTorch), classes (rwlm)")
    parser.add_argument("--precision", choices=["fast", "float32"], default="fast")
    parser.add_argument("--size", type=int, default=200)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--dropout", type=float, default=0.2)
    parser.add_argument("--batch", type=int, default=20)
    parser.add_argument("--length", type=int, default=35)
    parser.add_argument("--threads", type=int, required=True)
    return parser.parse_args()
