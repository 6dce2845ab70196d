"""From the words of a text to the tokens of a model: a normalisation rule, then subwords."""

import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

from rwlm.errors import RwlmError, UsageError, import_extra
from rwlm.text import SENTENCE_END, UNKNOWN, split_words

_CACHED_WORDS = 2**18
_SUBWORD_TRAINING_SENTENCES = 1_000_000  # a sample, which bounds SentencePiece's memory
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
    """`rule` names one of `RULES`; `subwords` is the content of a SentencePiece model file."""

    rule: str = "none"
    subwords: bytes | None = None

    def __post_init__(self) -> None:
        if self.rule not in RULES:
            raise UsageError(f"normalise must be one of {', '.join(RULES)}, not {self.rule!r}")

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
        # SentencePiece would print a question mark for the unknown token.
        spelt = [f"\N{LOWER ONE EIGHTH BLOCK}{t}" if t == UNKNOWN else t for t in tokens]
        text = self._processor.decode_pieces(spelt) if spelt else ""
        return text.replace("\N{LOWER ONE EIGHTH BLOCK}", " ").split()

    @cached_property
    def tokens_of(self) -> Callable[[str], list[str]]:
        return lru_cache(_CACHED_WORDS)(self._tokens_of)

    def _tokens_of(self, word: str) -> list[str]:
        if word in (UNKNOWN, SENTENCE_END):
            return [word]
        words = [word] if _TAG.fullmatch(word) else RULES[self.rule](word)
        if self.subwords is None:
            return words
        return self._processor.id_to_piece(self._processor.encode(" ".join(words)))

    def pieces(self) -> list[str]:
        """Every subword that `split` can give, whether or not the training text has it."""
        processor = self._processor
        ids = range(processor.get_piece_size())
        return [processor.id_to_piece(i) for i in ids if not processor.is_control(i)]

    @cached_property
    def _processor(self) -> Any:
        processor = _sentencepiece().SentencePieceProcessor()
        try:
            processor.load_from_serialized_proto(self.subwords)
        except (RuntimeError, ValueError) as error:
            raise RwlmError("the subwords are not a SentencePiece model") from error
        return processor

    def with_learnt_subwords(self, sentences: Iterable[Sequence[str]], count: int) -> "Tokeniser":
        """Learn at most `count` subwords. Single bytes are among them, so no word is unknown."""
        normaliser, model = Tokeniser(self.rule), io.BytesIO()
        failures: list[RwlmError] = []

        def lines() -> Iterable[str]:
            try:
                for sentence in sentences:
                    words = [word for word in normaliser.split(sentence) if word != UNKNOWN]
                    # SentencePiece skips long lines, and no subword spans two words anyway.
                    yield from (" ".join(words[i : i + 100]) for i in range(0, len(words), 100))
            except RwlmError as error:  # it would not survive the way through SentencePiece
                failures.append(error)

        library = _sentencepiece()
        library.set_random_generator_seed(0)
        try:
            library.SentencePieceTrainer.train(
                sentence_iterator=lines(),
                model_writer=model,
                vocab_size=count,
                hard_vocab_limit=False,
                byte_fallback=True,
                normalization_rule_name="identity",
                bos_id=-1,
                eos_id=-1,
                input_sentence_size=_SUBWORD_TRAINING_SENTENCES,
                num_threads=1,  # the result depends on their number
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            failures.append(
                RwlmError(
                    f"{count} subwords cannot be learnt: {str(error).rpartition('] ')[2]}",
                    hint="There must be some text, and room for 256 bytes and for its alphabet.",
                )
            )
        if failures:
            raise failures[0]
        return Tokeniser(self.rule, model.getvalue())
