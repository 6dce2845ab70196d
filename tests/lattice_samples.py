"""Small random lattices, their text in each format, and their paths by brute force."""

import math
import random
from typing import NamedTuple

from tests.ngram_samples import word_log_probs

SYMBOLS = ["<eps>", "a", "b", "c", "d", "z"]  # the sample models lack z


class Link(NamedTuple):
    source: int
    target: int
    word: str | None
    acoustic: float
    language: float


def random_links(seed, nodes=7):
    """From node 0 to node `nodes`. The last link has no word, and scores the sentence end."""
    rng = random.Random(seed)
    pairs = [(n, n + 1) for n in range(nodes - 1)]
    pairs += [sorted(rng.sample(range(nodes), 2)) for _ in range(rng.randrange(2 * nodes))]
    links = [Link(nodes - 1, nodes, None, -1.0, -1.5)]
    for source, target in pairs:
        word = rng.choice([None, *SYMBOLS[1:]])
        acoustic = round(-rng.uniform(5, 9) * (target - source), 4)
        links.append(
            Link(source, target, word, acoustic, round(-rng.uniform(1, 4), 4) * bool(word))
        )
    rng.shuffle(links)
    return links


def slf_text(links, name="u", language=True):
    lines = ["VERSION=1.0", f"UTTERANCE={name}"]
    nodes = max(link.target for link in links) + 1
    lines += [f"N={nodes} L={len(links)}", *(f"I={n} t={n / 10}" for n in range(nodes))]
    for n, (source, target, word, a, l) in enumerate(links):
        lines.append(
            f"J={n} S={source} E={target} W={word or '!NULL'} a={a}" + f" l={l}" * language
        )
    return "\n".join(lines) + "\n"


def kaldi_text(links, name="u"):
    lines, end = [f"{name} "], max(link.target for link in links)
    for source, target, word, a, l in sorted(links, key=lambda link: link.source > 0):
        weight = f"{-l},{-a},{'_'.join('7' * 10 * (target - source))}"
        arc = f"\t{target}\t{SYMBOLS.index(word or '<eps>')}" * (target != end)
        lines.append(f"{source}{arc}\t{weight}")
    return "\n".join(lines) + "\n\n"


def paths(links, node=0):
    leaving = [link for link in links if link.source == node]
    if not leaving:
        yield []
    for link in leaving:
        yield from ([link, *rest] for rest in paths(links, link.target))


def brute_force(links, weights, entries, old_entries=None, has_language=True):
    """{words: the total of their best path}, best first."""
    totals = {}
    for path in paths(links):
        words = tuple(link.word for link in path if link.word)
        new = word_log_probs(entries, words)
        new = [
            p + weights.unknown_penalty * (w == "z") for p, w in zip(new, [*words, ""], strict=True)
        ]
        listed = [link.language for link in path if link.word or link is path[-1]]
        old = word_log_probs(old_entries, words) if old_entries else listed
        language = sum(map(mixer(weights), new, old)) + has_language * (sum(listed) - sum(old))
        total = sum(link.acoustic for link in path) + weights.lm_scale * language
        total += weights.word_penalty * len(words)
        totals[words] = max(total, totals.get(words, total))
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def mixer(weights):
    share = weights.neural_weight
    if weights.mix == "linear":
        return lambda new, old: math.log(share * math.exp(new) + (1 - share) * math.exp(old))
    return lambda new, old: share * new + (1 - share) * old
