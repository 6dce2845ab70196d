"""Small back-off models, and a plain dictionary scorer to check rwlm against."""

import itertools
import math
import random

LN10 = math.log(10)


def random_entries(seed, words="abcd", order=3, unknown=True):
    """{n-gram: (log10 probability, log10 weight)}, with gaps among both prefixes and suffixes."""
    rng = random.Random(seed)
    tokens = ["<s>", "</s>", *words, *["<unk>"] * unknown]
    return {
        gram: (round(rng.uniform(-3, -0.1), 3), round(rng.uniform(-1, 0.2), 3) * (n < order))
        for n in range(1, order + 1)
        for gram in itertools.product(tokens, repeat=n)
        if n == 1 or rng.random() < 0.4
    }


def unigram_entries(probabilities):
    return {("<s>",): (-99, 0)} | {(w,): (math.log10(p), 0) for w, p in probabilities.items()}


def arpa_text(entries):
    sections = [
        [
            f"{p}\t{' '.join(gram)}" + f"\t{weight}" * (weight != 0)
            for gram, (p, weight) in entries.items()
            if len(gram) == n
        ]
        for n in range(1, max(map(len, entries)) + 1)
    ]
    lines = ["\\data\\", *(f"ngram {n}={len(s)}" for n, s in enumerate(sections, 1))]
    for n, section in enumerate(sections, 1):
        lines += ["", f"\\{n}-grams:", *section]
    return "\n".join([*lines, "", "\\end\\", ""])


def write_arpa(path, entries):
    path.write_text(arpa_text(entries), encoding="utf-8")
    return path


def word_log_probs(entries, words):
    """Natural log probabilities of the words and of the sentence end."""

    def log10(gram):
        if gram in entries:
            return entries[gram][0]
        return entries.get(gram[:-1], (0, 0))[1] + log10(gram[1:]) if len(gram) > 1 else -100

    tokens = ("<s>", *(w if (w,) in entries else "<unk>" for w in words), "</s>")
    return [LN10 * log10(tokens[:end]) for end in range(2, len(tokens) + 1)]
