"""From the words of a text to the tokens of a model: a normalisation rule, then subwords."""

import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain, groupby
from typing import Any

from rwlm.errors import RwlmError, import_extra
from rwlm.text import SENTENCE_END, UNKNOWN, is_one_word, split_words

_CACHED_WORDS = 2**18
_SUBWORD_TRAINING_WORDS = 1_000_000  # distinct ones, which bounds SentencePiece's memory
_TAG = re.compile(r"<[^<>]+>")  # <unk>, </s> and the like pass through every rule
_SPOKEN_SIGNS = "%&#@"


def _plain(word: str) -> list[str]:
    """Lower case, split at punctuation except that within "it's", "3.5" or "1,000"."""
    word = unicodedata.normalize("NFKC", word).lower()
    word = word.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")

    def stays(before: str, sign: str, after: str) -> bool:
        return (
            unicodedata.category(sign)[0] != "P"
            or sign in _SPOKEN_SIGNS
            or (sign == "'" and before.isalnum() and after.isalpha())
            or (sign in ".,:" and before.isdigit() and after.isdigit())
        )

    contexts = zip(" " + word, word, word[1:] + " ", strict=False)
    return split_words("".join(context[1] if stays(*context) else " " for context in contexts))


# A rule sees one word at a time, so that lattices can use it. Models name their rule, so what a
# name means must never change.
RULES: dict[str, Callable[[str], list[str]]] = {
    "none": lambda word: [word],
    "lower": lambda word: [word.lower()],
    "plain": _plain,
}


def _sentencepiece() -> Any:
    return import_extra("sentencepiece", "subwords", "A model of subwords")


@dataclass(frozen=True)
class Tokeniser:
    """`rule` names one of `RULES`; `subwords` is the content of a SentencePiece model file.

    The sentence end and the `unknown` token always stay as they are.
    """

    rule: str = "none"
    subwords: bytes | None = field(default=None, repr=False)
    unknown: str = UNKNOWN

    def __post_init__(self) -> None:
        if self.rule not in RULES:
            raise ValueError(f"{self.rule!r} is not a normalisation rule ({', '.join(RULES)})")
        if self.subwords is not None and not self._processor.get_piece_size():
            raise ValueError("the subwords are not a SentencePiece model")

    def __bool__(self) -> bool:
        """False if every word is its own token."""
        return self.rule != "none" or self.subwords is not None

    def split(self, words: Sequence[str]) -> list[str]:
        """The tokens of these words. A word may have any number of them, or none."""
        return list(chain.from_iterable(map(self.tokens_of, words)) if self else words)

    def join(self, tokens: Sequence[str]) -> list[str]:
        """The normalised words that these tokens spell."""
        if self.subwords is None:
            return list(tokens)
        words: list[str] = []
        for is_unknown, run in groupby(tokens, self.unknown.__eq__):
            pieces = list(run)
            # Single bytes can spell any white space, a line end too.
            words += pieces if is_unknown else self._processor.decode_pieces(pieces).split()
        return words

    @cached_property
    def tokens_of(self) -> Callable[[str], list[str]]:
        return lru_cache(_CACHED_WORDS)(self._tokens_of)

    def _tokens_of(self, word: str) -> list[str]:
        if word in (self.unknown, SENTENCE_END):
            return [word]
        words = self._normalised(word)
        if self.subwords is None:
            return words
        return [self._piece(index) for index in self._processor.encode(" ".join(words))]

    def _normalised(self, word: str) -> list[str]:
        return [word] if _TAG.fullmatch(word) else RULES[self.rule](word)

    def _piece(self, index: int) -> str:
        processor = self._processor
        return self.unknown if processor.is_unknown(index) else processor.id_to_piece(index)

    def pieces(self) -> list[str]:
        """Every subword that `split` can give, whether or not the training text has it."""
        ids = range(self._processor.get_piece_size())
        pieces = (self._piece(index) for index in ids if not self._processor.is_control(index))
        return list(filter(is_one_word, pieces))  # some have line ends, which no word holds

    @cached_property
    def _processor(self) -> Any:
        processor = _sentencepiece().SentencePieceProcessor()
        try:
            processor.load_from_serialized_proto(self.subwords)
        except (RuntimeError, ValueError) as error:
            raise ValueError("the subwords are not a SentencePiece model") from error
        return processor

    def with_learnt_subwords(self, word_counts: Mapping[str, int], limit: int) -> "Tokeniser":
        """Learn at most `limit` subwords. Single bytes are among them, so no word is unknown.

        No subword spans two words, so the counts of the words say all that the text would.
        """
        counts: Counter[str] = Counter()
        for word in word_counts.keys() - {self.unknown, SENTENCE_END}:
            for normalised in self._normalised(word):
                counts[normalised] += word_counts[word]
        commonest = sorted(counts, key=lambda word: (-counts[word], word))[:_SUBWORD_TRAINING_WORDS]
        model = io.BytesIO()
        try:
            _sentencepiece().SentencePieceTrainer.train(
                sentence_iterator=(f"{word}\t{counts[word]}" for word in commonest),
                input_format="tsv",
                model_writer=model,
                vocab_size=limit,
                hard_vocab_limit=False,
                byte_fallback=True,
                normalization_rule_name="identity",
                bos_id=-1,
                eos_id=-1,
                num_threads=1,  # the result depends on their number
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            raise RwlmError(
                f"{limit} subwords cannot be learnt from this text",
                hint="There must be room for 256 bytes and for the text's alphabet: try 1000, or "
                "8000 for Chinese or Japanese.",
            ) from error
        return replace(self, subwords=model.getvalue())
