"""Finding rescoring weights on a development set, from one pass of the models."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from rwlm.arrays import Doubles, Indices, starts_of
from rwlm.errors import FormatError
from rwlm.formats.nbest.lists import NBest
from rwlm.lm.base import LanguageModel
from rwlm.tasks.nbest import Batch, score_lists
from rwlm.tasks.weights import Chosen, Weights
from rwlm.tasks.wer import References, bootstrap_interval, paired_test, rate

# From beams that need only a nudge to hybrid systems, in steps of 19%.
SCALES = [float(f"{2 ** (step / 4):.3g}") for step in range(-32, 25)]
# The word penalty is searched as a multiple of the scale, since it offsets the LM's cost of a word.
PENALTY_RATIOS = np.arange(-6, 10.1, 0.5)
SHARES = [step / 10 for step in range(11)]
UNKNOWN_PENALTIES = [-20.0, Weights.unknown_penalty, -12.0, -8.0, -4.0]
PLATEAU_HEIGHT = 0.25  # times the noise of an error count, which is about its square root


class _Contest:
    """Counts the errors of the winners under many weights.

    Hypotheses of one utterance and length get the same word penalty, so only the best of each
    such heat goes on to the final, where all the penalties are tried.
    """

    def __init__(self, utterances: Indices, lengths: Doubles, errors: Indices) -> None:
        self.order = np.lexsort((lengths, utterances))
        utterances, lengths = utterances[self.order], lengths[self.order]
        is_first = np.r_[True, (np.diff(utterances) != 0) | (np.diff(lengths) != 0)]
        self.starts, self.heats = np.flatnonzero(is_first), is_first.cumsum() - 1
        self.errors = errors[self.order]
        # (U, K): the heats of each utterance, with the last repeated to fill the row.
        bounds = starts_of(np.bincount(utterances[self.starts]))[:, None]
        self.finals = np.minimum(bounds[:-1] + np.arange(np.diff(bounds.T).max()), bounds[1:] - 1)
        self.final_lengths = lengths[self.starts][self.finals]

    def total_errors(self, scores: Doubles, penalties: Doubles) -> Indices:
        """(P,): the errors under each word penalty, given the rest of each hypothesis's total."""
        scores = scores[self.order]
        best = np.maximum.reduceat(scores, self.starts)
        winners = np.flatnonzero(scores == best[self.heats])
        errors = self.errors[winners[winners.searchsorted(self.starts)]][self.finals]
        totals = best[self.finals] + penalties[:, None, None] * self.final_lengths
        return errors[np.arange(len(errors)), totals.argmax(axis=2)].sum(axis=1)


def centre_of_plateau(errors: Doubles) -> tuple[int, ...]:
    """The middle of the widest low region of a grid of error counts.

    Smoothing removes lucky points. Only points within the best count's own noise can be chosen.
    """
    smooth = errors.astype(np.float64)
    for axis in 2 * list(range(errors.ndim)):
        steps = np.arange(errors.shape[axis])
        before, after = (smooth.take(steps + shift, axis, mode="clip") for shift in (-1, 1))
        smooth = (before + 2 * smooth + after) / 4
    smooth[errors > errors.min() + math.sqrt(errors.min())] = np.inf
    plateau = np.argwhere(smooth <= smooth.min() + PLATEAU_HEIGHT * math.sqrt(smooth.min()))
    distances = ((plateau - plateau.mean(axis=0)) ** 2).sum(axis=1)
    return tuple(plateau[distances.argmin()].tolist())


def tune(
    model: LanguageModel,
    lists: Iterable[NBest],
    references: References,
    chosen: Chosen,
    old_lm: LanguageModel | None = None,
    context: str = "sentence",
) -> tuple[Weights, dict[str, Any]]:
    """Search the weights that `chosen` leaves open. Returns them, and figures on these lists."""
    batches: list[Batch] = []
    names: list[str] = []
    list_errors: list[list[int]] = []
    kinds = set()
    for group, batch in score_lists(model, lists, chosen, old_lm, context):
        kinds.add(group[0].old_lm)
        if len(kinds) > 1:
            raise FormatError(
                f"{group[0].place}: has other kinds of score than the lists before it",
                hint="Tune on lists of one form.",
            )
        batches.append(batch)
        for nbest in group:
            names.append(references.name_of(nbest.utterance, nbest.place))
            truth = references.words[names[-1]]
            texts = (references.normalise(hypothesis.words) for hypothesis in nbest.hypotheses)
            list_errors.append([Levenshtein.distance(truth, text) for text in texts])
    if unused := len(references.words) - len(names):
        logging.getLogger("rwlm").warning("%d references have no list, and are left out.", unused)

    lengths = references.lengths(names)
    weights = _search(batches, list_errors, chosen, old_lm is not None or kinds.pop().is_listed)
    totals = np.concatenate([replace(batch, weights=weights).totals() for batch in batches])
    by_list = np.split(totals, starts_of(list(map(len, list_errors)))[1:-1])
    after = np.array([e[row.argmax()] for e, row in zip(list_errors, by_list, strict=True)])
    before = np.array([errors[0] for errors in list_errors])
    return weights, {
        "utterances": len(names),
        "words": int(lengths.sum()),
        "first_pass_wer": rate(before, lengths),
        "oracle_wer": rate(np.array(list(map(min, list_errors))), lengths),
        "wer": rate(after, lengths),
        "interval": bootstrap_interval(after, lengths),
        **paired_test(before, after, lengths),
    }


def _search(
    batches: list[Batch], list_errors: list[list[int]], chosen: Chosen, has_old_lm: bool
) -> Weights:
    start = batches[0].weights
    fixed = set(chosen)
    if batches[0].is_total:  # these must stay the decoder's, to be taken out of its total
        fixed |= {"lm_scale", "word_penalty"}
    if not has_old_lm:  # the share would only repeat the scale
        fixed.add("neural_weight")
    if not any(batch.unknown_tokens.any() for batch in batches):
        fixed.add("unknown_penalty")

    def axis(field: str, values: Sequence[float]) -> Sequence[float]:
        return [getattr(start, field)] if field in fixed else values

    def penalties(scale: float) -> Doubles:
        return np.array(axis("word_penalty", (scale * PENALTY_RATIOS).round(6).tolist()))

    unknowns, shares = axis("unknown_penalty", UNKNOWN_PENALTIES), axis("neural_weight", SHARES)
    scales = axis("lm_scale", SCALES)
    acoustic = np.concatenate([batch.acoustic_alone() for batch in batches])
    contest = _Contest(
        np.arange(len(list_errors)).repeat(list(map(len, list_errors))),
        np.concatenate([batch.lengths for batch in batches]),
        np.concatenate(list_errors),
    )
    grid = []
    for unknown, share in product(unknowns, shares):
        mix = replace(start, unknown_penalty=unknown, neural_weight=share)
        language = np.concatenate([batch.language(mix)[1] for batch in batches])
        grid += [contest.total_errors(acoustic + s * language, penalties(s)) for s in scales]
    u, l, s, p = centre_of_plateau(np.reshape(grid, (len(unknowns), len(shares), len(scales), -1)))
    return Weights(scales[s], float(penalties(scales[s])[p]), shares[l], start.mix, unknowns[u])
