"""Decodes the ways in which exports store labels (lists, scores by name, one-hot columns) to `a|b`."""

import ast
import math
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from newscat.exceptions import NewscatError
from newscat.frames.cells import Cells, as_strings, join_cells
from newscat.tables.one_hot import (
    NO_CATEGORY,
    decode_one_hot,
    get_category_names,
    is_indicator_column,
    parse_indicators,
)
from newscat.tables.raw import CellError
from newscat.taxonomy import label_key

_NAN_SPELLINGS = ("nan", "NaN")
_ERROR_VALUES = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
_QUOTED = r""" "(?:[^"\\]|\\.)*+" | '(?:[^'\\]|\\.)*+' """
_NUMBER = r"-?\d++(?:\.\d*+)?(?:e[-+]?\d++)?"
# Python, JSON, NumPy (which has no commas), PostgreSQL and R.
_LIST = re.compile(r"\[(.*)\]|\{(.*)\}|c?\((.*)\)", re.DOTALL)
_ITEM = re.compile(rf"\s*+(?:np\.\w++\()?({_QUOTED}|{_NUMBER})\)?(?:\s*+,|\s++|\Z)\s*+", re.VERBOSE)
_KEY = re.compile(rf"\s*+({_QUOTED})\s*+:", re.VERBOSE)
_SCORE = re.compile(
    rf"""{_KEY.pattern}\s*+["']?({_NUMBER}|true|false|null|none|nan)["']?\s*+(?:,|\Z)""",
    re.VERBOSE | re.IGNORECASE,
)
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+|(?:\.[0-9]+)?[eE]\+0[0-9])")
_ESCAPED_FORMULA = re.compile(r"^'(?=[-+=@])")


def decode_labels(names: Sequence[str], columns: Sequence[Cells]) -> Cells:
    """Return each row's labels, joined by `|`, from the label `columns` that are called `names`.

    Several columns are either indicators, each named after its category, or hold a label each.

    Raises:
        CellError: An indicator or a score is not a number.
    """
    if len(columns) == 1:
        return _decode_column(columns[0])
    if (labels := decode_one_hot(names, columns)) is not None:
        return labels
    return join_cells(list(map(_decode_column, columns)), "|")


def encode_labels(labels: Sequence[str], names: Sequence[str], example: Sequence[object]) -> list[object]:
    """The inverse of `decode_labels` for one row: the cells for `labels`, in the form of the row `example`.

    Raises:
        NewscatError: The form has no room for one of `labels`.
    """
    cell = example[0]
    if len(names) > 1 and is_indicator_column(parse_indicators(list(example))):
        flags = _flag_names(get_category_names(names), labels)
        return [
            flag if isinstance(cell, bool) else str(int(flag)) if isinstance(cell, str) else int(flag)
            for flag in flags
        ]
    if isinstance(cell, dict):
        return [dict(zip(cell, map(float, _flag_names(list(cell), labels)), strict=True))]
    if isinstance(cell, list) and _are_score_vectors([list(map(str, cell))]):
        return [list(map(int, _flag_names(list(map(str, range(len(cell)))), labels)))]
    is_numeric = isinstance(cell[0] if isinstance(cell, list) else cell, int | float)
    values = [
        int(label) if is_numeric and re.fullmatch("0|[1-9][0-9]{0,14}", label) else label for label in labels
    ]
    encoded = values if isinstance(cell, list) else values[0] if len(values) == 1 else "|".join(labels)
    return [encoded, *[None] * (len(names) - 1)]


def _flag_names(names: Sequence[str], labels: Sequence[str]) -> list[bool]:
    keys = set(map(label_key, labels))
    if not keys - {NO_CATEGORY} <= set(map(label_key, names)):
        raise NewscatError(f"The table's one-hot labels have no column for '{'|'.join(labels)}'. Add one.")
    return [label_key(name) in keys for name in names]


def _decode_column(cells: Cells) -> Cells:
    texts = as_strings(cells)
    distinct = pc.unique(texts).drop_null()
    values = [value.strip() for value in distinct.to_pylist()]
    # `[billing]` is a list beside `[billing, delivery]`, and otherwise a label with brackets.
    has_bare_lists = all(_LIST.fullmatch(value) for value in values if value) and any(
        "," in value for value in values
    )
    for index, value in enumerate(values):
        if value[:1] + value[-1:] == "{}" and _KEY.match(value, 1) and not _match_all(_SCORE, value[1:-1]):
            message = f"the label {value!r:.100} is an object whose values are not all numbers or booleans."
            raise CellError(message, pc.index(texts, distinct[index]).as_py())
    item_lists = [_parse_cell(value, has_bare_lists) for value in values]
    if _are_score_vectors([items for items in item_lists if items]):
        item_lists = [
            items and _select_labels({str(index): float(item) for index, item in enumerate(items)})
            for items in item_lists
        ]
    respelled = _respell_numbers({item for items in item_lists for item in items})
    decoded = ["|".join(respelled.get(item, item) for item in items) for items in item_lists]
    return (
        texts
        if decoded == values
        else pa.array(decoded, pa.large_string()).take(pc.index_in(texts, distinct))
    )


def _respell_numbers(labels: set[str]) -> dict[str, str]:
    """pandas and NumPy write 1 as `1.0` or `1.0e+00`, and a blank as `nan`. Beside `1.5`, `1.0` stays."""
    numbers = {label: float(label) for label in labels if _DECIMAL.fullmatch(label)}
    if not all(map(float.is_integer, numbers.values())):
        return {}
    is_numeric = len(labels) > 1 and all(
        label.isdecimal() or label in _NAN_SPELLINGS for label in labels - numbers.keys()
    )
    return {label: str(int(number)) for label, number in numbers.items()} | (
        dict.fromkeys(_NAN_SPELLINGS, "") if is_numeric else {}
    )


def _parse_cell(text: str, has_bare_lists: bool) -> list[str]:
    if not (match := _LIST.fullmatch(text)):
        return _ESCAPED_FORMULA.sub("", text).split("|") if text and text not in _ERROR_VALUES else []
    if not (content := match[match.lastindex or 0].strip()):
        return []
    if scores := _match_all(_SCORE, content):
        return _select_labels({_unquote(score[1]): _parse_score(score[2]) for score in scores})
    if (items := _match_all(_ITEM, content)) and not (
        text.startswith("(") and re.fullmatch(_NUMBER, content)
    ):
        return [_unquote(item[1]) for item in items]
    return [item.strip(' "') for item in content.split(",")] if has_bare_lists else text.split("|")


def _match_all(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """Return the consecutive matches of `pattern` if they cover `text`, and otherwise none."""
    matches, offset = [], 0
    while match := pattern.match(text, offset):
        matches.append(match)
        offset = match.end()
    return matches if offset == len(text) else []


def _unquote(item: str) -> str:
    if item[0] not in "\"'":
        return item
    if "\\" in item:
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            # JSON writes `\/`, and a character beyond 16 bits as a surrogate pair.
            text: str = ast.literal_eval(item.replace("\\/", "/"))
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
    return item[1:-1]


def _parse_score(text: str) -> float:
    return {"true": 1.0, "false": 0.0}.get(text.lower(), math.nan) if text.isalpha() else float(text)


def _are_score_vectors(item_lists: Sequence[Sequence[str]]) -> bool:
    """Return whether the lists are of one length, over 1, and hold only numbers from 0 to 1."""
    lengths, items = set(map(len, item_lists)), {item for items in item_lists for item in items}
    return (
        len(lengths) == 1
        and lengths != {1}
        and all(re.fullmatch(_NUMBER, item) and 0 <= float(item) <= 1 for item in items)
    )


def _select_labels(scores: dict[str, float]) -> list[str]:
    """Return the names with a score of 0.5 or more, or else the best of a probability distribution."""
    if labels := [name for name, score in scores.items() if score >= 0.5]:
        return labels
    if any(map(math.isnan, scores.values())):
        return []
    return [max(scores, key=scores.__getitem__) if sum(scores.values()) > 0.99 else NO_CATEGORY]
