"""What a metric's name says: which way is better, and on which data it was measured."""

from __future__ import annotations

import enum
import functools
import re
from dataclasses import dataclass


class Split(enum.Enum):
    VALIDATION = "val"
    TEST = "test"
    TRAINING = "train"


class Kind(enum.IntEnum):
    """In the order of preference."""

    REWARD = enum.auto()
    QUALITY = enum.auto()
    ERROR = enum.auto()
    LOSS = enum.auto()
    ONE_SIDED = enum.auto()  # a high value alone says little
    VAGUE = enum.auto()  # the name does not say which way is better


_SPLITS = {
    Split.VALIDATION: r"val|valid|validat(ion|e|ing)|dev|eval|evaluat(ion|e|ing)|cv|holdout|oof|oob",
    Split.TEST: r"test|testing",
    Split.TRAINING: r"train|training|trn|tr",
}
_KINDS = {
    Kind.REWARD: r"rewards?|returns?|rew",
    Kind.QUALITY: r"acc|accuracy|(acc|top|prec)1|f1|auc|auroc|aucpr|meanap\d*|m?iou|dice|bleu\d?|rouge\w*|r2|"
    r"ndcg|mrr|psnr|ssim|spearmanr?|pearsonr?|mcc|kappa|correlation|"
    r"meteor|chrf|cider|jaccard|success|fitness",
    Kind.ERROR: r"r?mse|mae|s?mape|rmsle|wer|cer|fid|m?error|err|eer|ece|brier|lpips|regret|deviance",
    Kind.LOSS: r"loss|m?logloss|nll|crossentropy|b?ce|xent|bpd|cost|ppl|perplexity|bpc|l[12]",
    Kind.ONE_SIDED: r"precision|recall|likelihood|(acc|top|prec)5",
    Kind.VAGUE: r"score|metric|objective|elbo",
}
_MINIMISED = (Kind.ERROR, Kind.LOSS)
_AVERAGES = {"avg", "average", "mean", "running", "smoothed"}
_RECORDS = {"best", "max", "min", "highest", "lowest"}
_NEGATIONS = {"neg", "negative"}
_FILLERS = {
    "score",
    "value",
    "set",
    "data",
    "is",
    "was",
    "epoch",
    "rate",
    "macro",
    "micro",
    "weighted",
    "final",
}
_NO_METRICS = {
    *("time", "weight", "scale", "coef", "std", "threshold", "baseline", "initial", "patience", "grad"),
    *("code", "length", "penalty", "decay", "factor", "target", "reg"),
}
_SPELLINGS = (
    (r"mAP|\bmap(?=[@_\d])|(?<=[_/])map\b", "meanap"),
    (r"(?i)R\^2|R²|r[ -]squared", "r2"),
    (r"(?i)cross[ _-]entropy", "crossentropy"),
    (r"(?i)(acc|top|prec)[@_-]?([15])(?!\d)", r"\1\2"),
    (r"(?i)top5[ _-]acc\w*", "top5"),
    (r"(?i)top1[ _-]err", "err"),
    (r"(?i)\b(val|valid|train|test)(?=loss|acc)", r"\1 "),
    (r"(?<=[a-z]{3})(?=[A-Z])", " "),
)


@dataclass(frozen=True)
class Meaning:
    word: str
    kind: Kind
    maximize: bool
    split: Split | None
    is_average: bool
    is_record: bool  # the best so far
    other_words: int  # as in `kl_loss`, which is a part of the loss
    ends_name: bool  # no word that changes its sense follows, as in `accuracy at step`


def words(text: str) -> list[str]:
    for written, plain in _SPELLINGS:
        text = re.sub(written, plain, text)
    return re.findall(r"[^\W\d_]+\d*", text.lower())


def split_of(word: str) -> Split | None:
    return next((split for split, names in _SPLITS.items() if re.fullmatch(names, word)), None)


def kind_of(word: str) -> Kind | None:
    return next((kind for kind, names in _KINDS.items() if re.fullmatch(names, word)), None)


@functools.lru_cache(maxsize=4096)
def meaning(name: str) -> Meaning | None:
    """None if it names nothing that a search could optimise."""
    said = words(name)
    kinds = {place: kind for place, word in enumerate(said) if (kind := kind_of(word))}
    if not kinds or _NO_METRICS.intersection(said):
        return None
    place = max(kinds, key=lambda each: (kinds[each] is not Kind.VAGUE, each))
    kind = kinds[place]
    splits = [split for word in said if (split := split_of(word))]
    if said[place] in ("l1", "l2") and not splits:
        return None
    plain = _FILLERS | _AVERAGES | _RECORDS
    others = [index for index, word in enumerate(said) if not (word in plain or split_of(word))]
    return Meaning(
        word=said[place],
        kind=kind,
        maximize=(kind in _MINIMISED) != _NEGATIONS.isdisjoint(said),
        split=splits[-1] if splits else None,
        is_average=not _AVERAGES.isdisjoint(said),
        is_record=not _RECORDS.isdisjoint(said),
        other_words=len(others) - (place in others),
        ends_name=all(index <= place for index in others),
    )
