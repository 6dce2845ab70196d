"""Scoring a text of any length, a piece at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from rwlm.arrays import Flags, Floats, Indices
from rwlm.errors import FormatError, UsageError
from rwlm.files import PathLike
from rwlm.lm.base import LanguageModel
from rwlm.lm.scoring import encode_sentences, perplexity, score_tokens, sentence_totals
from rwlm.lm.tokenised import Tokenised
from rwlm.tasks.adaptive import Adaptation, AdaptiveScorer
from rwlm.tasks.batching import batched
from rwlm.text import read_numbered_sentences

_PIECE_TOKENS = 2**16


class ScoredText(NamedTuple):
    """Sentence b is on lines[b], and its tokens are those from starts[b] to starts[b + 1]."""

    lines: list[int]
    sentences: list[list[str]]
    end: str
    starts: Indices
    log_probs: Floats
    unknown: Flags
    model_tokens: int | None  # what the words and ends were split into, if the model splits them

    def by_sentence(self) -> Iterator[dict[str, Any]]:
        totals = sentence_totals(self.log_probs, self.starts).tolist()
        oovs = np.add.reduceat(self.unknown, self.starts[:-1], dtype=np.int64).tolist()
        for line, words, total, count in zip(self.lines, self.sentences, totals, oovs, strict=True):
            figures = {"log_prob": total, "tokens": len(words) + 1, "oovs": count}
            yield {"line": line, **figures, "text": " ".join(words)}

    def by_word(self) -> Iterator[dict[str, Any]]:
        scores = zip(self.log_probs.tolist(), self.unknown.tolist(), strict=True)
        for line, words in zip(self.lines, self.sentences, strict=True):
            for word, (log_prob, oov) in zip([*words, self.end], scores, strict=False):
                yield {"line": line, "log_prob": log_prob, "word": word, "oov": oov}


def score_text(
    model: LanguageModel,
    path: PathLike,
    encoding: str = "utf-8",
    context: str | None = None,
    shard: slice = slice(0, None, 1),
    adaptation: Adaptation | None = None,
) -> Iterator[ScoredText]:
    """`context` defaults to the model's own."""
    context = context or model.context
    state = model.start() if context == "stream" else None
    adaptive = adaptation and AdaptiveScorer(model, adaptation, context)
    if adaptive and shard.step > 1:
        raise UsageError("--shard would hide from adaptive scoring the text that it learns from")
    if state is not None and shard.step > 1:
        raise UsageError("--shard would break up the stream of sentences; add --context sentence")
    numbered = islice(read_numbered_sentences(path, encoding), shard.start, None, shard.step)
    end, pieces = model.vocabulary.end, 0
    for piece in batched(numbered, lambda row: len(row[1]) + 1, _PIECE_TOKENS):
        lines, sentences = [line for line, _ in piece], [words for _, words in piece]
        tokens, starts = encode_sentences(model, sentences)
        if adaptive:
            log_probs = adaptive.score(tokens)
        else:
            runs = starts if state is None else starts[[0, -1]]
            log_probs = score_tokens(model, tokens, runs, state)
        unknown = np.zeros(len(tokens), bool)
        if strangers := {w for w in set(chain.from_iterable(sentences)) if not model.knows(w)}:
            unknown[:] = [word in strangers for words in sentences for word in (*words, end)]
        model_tokens = len(model.spell(tokens)[0]) if isinstance(model, Tokenised) else None
        yield ScoredText(lines, sentences, end, starts, log_probs, unknown, model_tokens)
        pieces += 1
    if not pieces:
        raise FormatError(f"{path}: has no sentences to score")


@dataclass
class Totals:
    sentences: int = 0
    words: int = 0
    oovs: int = 0
    model_tokens: int = 0
    log_prob: float = 0.0
    oov_log_prob: float = 0.0

    def add(self, scored: ScoredText) -> None:
        self.sentences += len(scored.sentences)
        self.words += len(scored.log_probs) - len(scored.sentences)
        self.model_tokens += scored.model_tokens or 0
        self.oovs += int(scored.unknown.sum())
        self.log_prob += float(scored.log_probs.sum(dtype=np.float64))
        self.oov_log_prob += float(scored.log_probs[scored.unknown].sum(dtype=np.float64))

    def figures(self) -> dict[str, Any]:
        tokens, known_log_prob = self.words + self.sentences, self.log_prob - self.oov_log_prob
        figures = {
            "sentences": self.sentences,
            "words": self.words,
            "oovs": self.oovs,
            "tokens": tokens,
            "log_prob": self.log_prob,
            "perplexity": perplexity(self.log_prob, tokens),
            "perplexity_without_oovs": perplexity(known_log_prob, tokens - self.oovs),
        }
        if self.model_tokens:
            figures["model_tokens"] = self.model_tokens
            figures["model_token_perplexity"] = perplexity(self.log_prob, self.model_tokens)
        return figures
