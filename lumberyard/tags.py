"""Tags, such as dc=d1: how a series' name holds them, and the conditions on them that `where` takes."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from lumberyard._util.checks import is_number
from lumberyard.errors import InputError

Tags = tuple[tuple[str, str], ...]  # keys, each with its value
Conditions = Mapping[str, Any] | str | Iterable[str]  # what a user may give as `where`

METRIC_KEY = "__name__"  # as in Prometheus: the tag whose value is cpu, in cpu{host=a}

_BEFORE_A_KEY = re.compile(r",(?=[^,=]+=)")  # a value may hold commas too
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_TAG = re.compile(rf"\s*({_QUOTED}|[^=]*?)\s*=({_QUOTED}|.*?)(?:,(?=\s*{_QUOTED}=|[^,=]+=)|\Z)", re.DOTALL)
# One condition in a text, and one of its values. A value in quotes may hold what would otherwise end them.
_BETWEEN = r'(?:,|\sand\s)(?=(?:(?!\sand\s)[^,="])+=)'
_CONDITION = re.compile(rf"(?:\A|{_BETWEEN})((?:(?<=[=,])\s*{_QUOTED}|(?!{_BETWEEN}).)*)", re.DOTALL)
_WANTED = re.compile(rf",(\s*{_QUOTED}\s*(?![^,])|[^,]*)")
# What would be read back as something else, were it not quoted.
_ODD_KEY = re.compile(r'[,="]|^\s|\s$|^$')
_ODD_VALUE = re.compile(r'^"|,\s*"|,[^,=]+=')
_ODD_WANTED = re.compile(r'[,="]|\sand\s|^\s|\s$')


def metric_name(metric: str, tags: Mapping[str, Any]) -> str:
    """Return the name of a metric's series, such as cpu{host=a,mode=idle}, from which `tags_in_name` reads it back."""
    if tags and "{" in metric:
        return metric_name("", {**tags, METRIC_KEY: metric})
    pairs = ",".join(
        f"{_quoted_if(_ODD_KEY, key)}={_quoted_if(_ODD_VALUE, str(value))}" for key, value in sorted(tags.items())
    )
    return f"{metric}{{{pairs}}}" if pairs else metric


def tags_in_name(name: str) -> Tags:
    """Return the tags in a name such as cpu{dc=d1,host=a}, with the metric's name first. Other names have none."""
    metric, _, pairs = name.partition("{")
    if not pairs.endswith("}") or "=" not in pairs:
        return ()
    if '"' in pairs or not metric:
        tags = {_unquoted(key): _unquoted(value) for key, value in _TAG.findall(pairs[:-1])}
        return (METRIC_KEY, tags.pop(METRIC_KEY, metric)), *tags.items()
    parts = (pair.partition("=") for pair in _BEFORE_A_KEY.split(pairs[:-1]))  # which is twice as quick
    return (METRIC_KEY, metric), *((key.strip(), value) for key, _, value in parts)


def _quoted_if(odd: re.Pattern[str], text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if odd.search(text) else text


def _unquoted(value: str) -> str:
    """Return a value without the quotes and escapes with which Prometheus prints it."""
    if not (len(value) > 1 and value[0] == value[-1] == '"'):
        return value
    with suppress(ValueError):
        return json.loads(value, strict=False)
    return value[1:-1]


class Where(dict[str, tuple[str, ...]]):
    """Checked conditions. A series passes if, for every key, its value is one of the key's values or shell patterns.

    It is a dictionary, so that it goes into JSON as it is. It is never changed, so it may be the key of a cache.
    """

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __str__(self) -> str:
        texts = {key: ",".join(_quoted_if(_ODD_WANTED, value) for value in values) for key, values in self.items()}
        return " and ".join(f"{key}={text}" for key, text in texts.items())

    @classmethod
    def of(cls, conditions: Conditions) -> "Where":
        """Check a mapping such as {"dc": "d1", "host": ["a", "web*"]}, or text such as "dc=d1 and host=a,web*"."""
        pairs = conditions.items() if isinstance(conditions, Mapping) else _parsed(conditions)
        where = cls()
        for key, values in pairs:
            if not isinstance(key, str):
                raise InputError(f"The keys of where must be the names of tags, not {key!r}.")
            if key in where:
                raise InputError(f"A series has only one {key!r}. To take either of two values, write {key}=a,b.")
            where[key] = _as_texts(key, values)
        return where


def _parsed(conditions: Any) -> Iterable[tuple[str, list[str]]]:
    """Yield the key and the values of each condition in a text, or in several."""
    texts = conditions if isinstance(conditions, Iterable) and not isinstance(conditions, str) else [conditions]
    for text in texts:
        if not isinstance(text, str):
            raise InputError(f"where must be a mapping such as {{'dc': 'd1'}}, or text such as dc=d1; not {text!r}.")
        for condition in _CONDITION.findall(text):
            match = re.fullmatch(r"\s*([^=]*[^\s=!<>])\s*=(?![=~])(.*)", condition, re.DOTALL)
            if not match:
                raise InputError(f"Write a condition on tags as dc=d1, host=a,b or host=web*; not as {condition!r}.")
            yield match[1], [_unquoted(value.strip()) for value in _WANTED.findall(f",{match[2]}")]


def _as_texts(key: str, values: Any) -> tuple[str, ...]:
    """Return one value or several as text, in a fixed order. Tags are text, so the number 7 stands for "7"."""
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping) else [values]
    if not all(isinstance(item, str) or is_number(item) for item in items):
        raise InputError(f"where[{key!r}] must be a value, a shell pattern, or a list of those; not {values!r}.")
    return tuple(sorted(set(map(str, items))))
