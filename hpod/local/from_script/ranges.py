"""Which options look like hyperparameters, and the range to try round each one's default."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hpod.local.from_script.options import Option, snake_case
from hpod.spec.values import is_number, read_word
from hpod.spec.writing import yaml_value

_MOST_CHOICES = 6
# A name with one of these words is about measuring, or is a bound on another value.
_ASIDE = re.compile(
    r"(^|_)(eval|test|val|valid|validation|dev|log|logging|logger|print|save|plot|sample|generation|"
    r"inference|input|output|(?<!drop_)out|in|vocab|image|img|target|callbacks|lora|final|end|(min|warmup)(?=_l))(_|$)"
)
_FILLER = re.compile(r"(^|(?<=_))(the|a|initial|base|starting|number|of|for|training)(_|$)")


@dataclass(frozen=True)
class Between:
    low: float
    high: float
    log: bool = False


Values = Between | list[Any]


@dataclass(frozen=True)
class Range:
    prior: str
    start: Any
    rank: int  # lower for what usually matters more
    is_minor: bool  # proposed, but not searched
    shapes_loss: bool  # it changes what the loss measures, so losses cannot be compared across its values


def _rounded(number: float) -> float:
    return float(f"{number:.6g}")


def _scale(default: float) -> Values | None:
    """Many of these, such as a boosting rate, are refused above 1."""
    high = min(default * 10, 1) if default < 1 else default * 10
    return Between(_rounded(default / 10), _rounded(high), log=True)


def _near_one(default: float) -> Values | None:
    if not 0.05 <= default <= 1:  # as for the gamma of a kernel
        return _scale(default)
    if not 0.5 <= default < 1:
        return Between(_rounded(default / 2), min(1.0, _rounded(default * 2)))
    gap = 1 - default
    return Between(_rounded(max(default / 2, 1 - 5 * gap)), round(1 - gap / 5, 10))


def _dropout(default: float) -> Values | None:
    high = max(0.5, default, min(0.9, default + 0.2))
    return Between(_rounded(max(0, default - 0.3)), _rounded(high)) if default < 1 else None


def _sizes(default: float) -> Values | None:
    return [each for each in (int(default) // 2, int(default), int(default) * 2) if each]


def _count(default: float) -> Values | None:
    return Between(max(1, int(default) // 2), int(default) * 2)


def _layers(default: float) -> Values | None:
    """A larger number names an architecture, as in ResNet-18."""
    return _count(default) if default <= 12 else None


@dataclass(frozen=True)
class _Rule:
    names: str  # a regular expression for the name's last words
    around: Callable[[float], Values | None]  # given a default above 0
    is_whole: bool = False
    when_off: Values | None = None  # for a default of 0 or None
    is_minor: bool = False
    shapes_loss: bool = False


_WIDTH = _Rule(
    r"hidden(_?(size|dim|units|channels|features))?|n_?hid(den)?|(?<!beam_)width|units|neurons|filters|"
    r"d_model|n_embd|emsize|(emb|embed|embedding|latent|model|ff|lin\d|fc\d)_?(size|dim)",
    _sizes,
    is_whole=True,
)
# In the order of their importance. The first that fits a name applies.
_RULES = (
    _Rule(
        r"lr|lr0|learn(ing)?_?rate|lrate|eta|lr_(init|[dg]|actor|critic)", _scale, when_off=[1e-4, 1e-3, 1e-2]
    ),
    _Rule(r"weight_?decay|wd|wdecay", _scale, when_off=[1e-5, 1e-4, 1e-3, 1e-2, 0.1]),
    _Rule(
        r"drop_?out\d?(_(rate|prob|p|ratio))?|drop_(rate|prob|path|path_rate)|pdrop",
        _dropout,
        when_off=Between(0, 0.5),
    ),
    _Rule(r"batch_?size|bs|bsz|^batch", _sizes, is_whole=True),
    _Rule(r"momentum", _near_one, when_off=Between(0, 0.95)),
    _Rule(r"gamma|discount(_factor)?|gae_lambda|lr_decay(_rate|_factor)?|decay_rate", _near_one),
    _Rule(r"max_depth", _count, is_whole=True, when_off=[4, 8, 16]),
    _Rule(
        r"n?_?estimators|num_leaves|n_neighbors|min_(child_samples|samples_leaf|data_in_leaf)",
        _count,
        is_whole=True,
    ),
    _Rule(r"subsample|colsample_by\w+|(feature|bagging)_fraction|l1_ratio", _near_one),
    _Rule(r"^c|^decay|alpha|l[12](_reg)?|reg(ularization)?|reg_lambda|min_child_weight|tau", _scale),
    _WIDTH,
    _Rule(r"n?layers?|depth", _layers, is_whole=True),
    _Rule(r"clip_(coef|range|ratio|eps|param)", _near_one, shapes_loss=True),
    _Rule(r"coeff?|lambda|lam|beta|loss_weight|kl_weight|margin|temperature", _scale, shapes_loss=True),
    _Rule(r"warm_?up_(ratio|fraction|proportion)", _near_one, when_off=Between(0, 0.2)),
    _Rule(r"warm_?up(_steps|_iters)?|update_epochs|ppo_epochs?", _sizes, is_whole=True),
    _Rule(r"smoothing(_factor)?", _near_one, when_off=Between(0, 0.2), is_minor=True, shapes_loss=True),
    _Rule(r"beta_?[12]|b[12]|ema_decay", _near_one, is_minor=True),
    _Rule(r"eps|epsilon|clip|clip_(grad|norm|val)|grad_norm", _scale, is_minor=True),
)
_CATEGORIES = (
    r"(opt|optim|optimi[sz]er|activation|act|nonlinearity|scheduler?|kernel|pool(ing)?|solver|penalty|"
    r"norm(alization)?|init|booster)(_(name|type|fn|function))?"
)
_SWITCHES = (
    r"nesterov|amsgrad|aug(ment|mentation)?|mixup|cutmix|cutout|batch_?norm|bn|layer_?norm|bias|residual|"
    r"bidirectional|normali[sz]e|standardi[sz]e|anneal(_lr)?|cosine|warm_?up|dropout|ema|norm_adv|clip_vloss|"
    r"dueling|bootstrap|fit_intercept|shuffle"
)


def propose(option: Option, others: Sequence[Option]) -> Range | None:
    """None for what does not look like a hyperparameter."""
    if option.obstacle or _ASIDE.search(option.words):
        return None
    start = option.value
    if _ends_with(_SWITCHES, option.words) and (isinstance(start, bool) or _is_zero_or_one(option)):
        both = [False, True] if isinstance(start, bool) else [0, 1]
        return Range(write_choices(both), start, len(_RULES), False, False)
    if _ends_with(_CATEGORIES, option.words) and len(option.choices) > 1 and start in option.choices:
        return Range(write_choices(option.choices), start, 3, len(option.choices) > _MOST_CHOICES, False)
    rule = _rule_for(option)
    if isinstance(start, str) and is_number(read_word(start)):  # the script converts the text itself
        start = read_word(start)
    if rule is None or not _suits(rule, option, start):
        return None
    if option.choices:
        values: Values | None = option.choices if option.value in option.choices else None
        start = option.value
    else:
        start = start if start is None or rule.is_whole else float(start)
        values = _values(rule, option, start, others)
    if values is None or (isinstance(values, list) and len(values) < 2):
        return None
    return Range(_write(values, rule.is_whole), start, _RULES.index(rule), rule.is_minor, rule.shapes_loss)


def write_choices(values: Sequence[Any]) -> str:
    return f"[{', '.join(map(yaml_value, values))}]"


def _ends_with(names: str, words: str) -> bool:
    return re.search(rf"(^|_)({names})$", words) is not None


def _is_zero_or_one(option: Option) -> bool:
    return option.type == "int" and option.value in (0, 1) and _rule_for(option) is None


def _rule_for(option: Option) -> _Rule | None:
    """By its name, or else by a help text that says no more than such a name."""
    said = _FILLER.sub("", snake_case(re.split(r"[(,.;]", option.help)[0])).strip("_")
    by_name = (
        each
        for each in _RULES
        if _ends_with(each.names, option.words) or re.fullmatch(each.names, option.own_words)
    )
    by_help = (each for each in _RULES if re.fullmatch(each.names, said))
    return next(by_name, None) or next(by_help, None)


def _suits(rule: _Rule, option: Option, start: Any) -> bool:
    if start is None:
        return option.type in ("", "int" if rule.is_whole else "float")
    if not is_number(start) or not 0 <= start < math.inf:
        return False
    return isinstance(start, int) and option.type != "float" if rule.is_whole else option.type != "int"


def _values(rule: _Rule, option: Option, start: Any, others: Sequence[Option]) -> Values | None:
    values = rule.around(start) if start else rule.when_off
    if isinstance(values, Between) and start is None:
        values = [values.high * share for share in (0.25, 0.5, 1)]
    if values is None:
        return None
    low = -math.inf if option.low is None else option.low
    high = math.inf if option.high is None else option.high
    if isinstance(values, Between):
        if option.is_open:  # halfway to the bound, which is refused
            low = (low + start) / 2 if values.low <= low else low
            high = (high + start) / 2 if values.high >= high else high
        return Between(min(start, max(values.low, low)), max(start, min(values.high, high)), values.log)
    if rule is _WIDTH:
        # Attention splits a width among its heads, and position encodings into pairs.
        heads = [
            each.value for each in others if _ends_with("n?heads?", each.words) and type(each.value) is int
        ]
        unit = math.lcm(*(each for each in (2, *heads) if each > 0 and start % each == 0))
        values = [each for each in values if each % unit == 0]
    allowed = [each for each in values if low < each < high or (each in (low, high) and not option.is_open)]
    return allowed if start in allowed else [start, *allowed]


def _write(values: Values, is_whole: bool) -> str:
    if isinstance(values, list):
        return write_choices(values)
    if values.low == values.high:
        return write_choices([values.low])
    if is_whole:
        return f"uniform({math.ceil(values.low)}, {math.floor(values.high)}, discrete=True)"
    return f"{'loguniform' if values.log else 'uniform'}({float(values.low)}, {float(values.high)})"
