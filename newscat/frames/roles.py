"""Assigns roles (title, text, category and so on) to columns, by their names."""

import logging
import re
from collections.abc import Mapping, Sequence

from newscat.exceptions import NewscatError, UsageError, did_you_mean

_log = logging.getLogger(__name__)
DEFAULT_COLUMN_NAMES = {
    "title": "title headline heading subject 标题",
    "text": "text content body summary description abstract shortdescription comment comments review message "
    "tweet sentence utterance query question feedback document article story 内容 文本",
    "category": "category label result class topic intent sentiment categories labels tags tag topics target "
    "topcategory maincategory cats 类别 标签",
    "subcategory": "subcategory subtopic sublabel subclass",
    "publisher": "publisher",
    "split": "type split",
}
"""Recognized column names by role, in order of precedence, as `normalize_column_name` returns them."""
REMEMBERED_ROLES = ("title", "text", "category", "subcategory")
_COMBINABLE_ROLES = ("title", "text", "category")
type ColumnNames = str | Sequence[str] | None
"""One column's name, or the names of several to combine. None selects a column by its default names."""
type RoleColumns = dict[str, tuple[int, ...]]
"""The indices of each role's columns."""
type NamesByRole = Mapping[str, Sequence[str]]


def normalize_column_name(name: object) -> str:
    """Normalize a column name for comparison, ignoring case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).casefold() or str(name)


def to_name_list(names: ColumnNames) -> list[str]:
    """Return the distinct `names`. A pandas column's name may be a number."""
    if isinstance(names, str | int):
        return [str(names)] if names != "" else []
    return [] if names is None else list(dict.fromkeys(map(str, names)))


def format_names(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:30])


def find_role_columns(
    names: Sequence[str], location: str, explicit: NamesByRole, remembered: NamesByRole
) -> RoleColumns:
    """Return the indices in `names` of each role's columns.

    Args:
        location: Names the table in errors.
        explicit: The columns that the caller named.
        remembered: The columns of a model's training data. They take precedence over the default names.

    Raises:
        UsageError: A column in `explicit` is missing, or a required role's name occurs twice.
    """
    keys = [normalize_column_name(name) for name in names]

    def find_index(name: str) -> int | None:
        key = normalize_column_name(name)
        return names.index(name) if name in names else keys.index(key) if key in keys else None

    roles: RoleColumns = {}
    for role, role_names in explicit.items():
        if len(role_names) > 1 and role not in _COMBINABLE_ROLES:
            raise UsageError(f"`{role}_column` takes one column, not {format_names(role_names)}.")
        for name in role_names:
            if (index := find_index(name)) is None:
                hint = did_you_mean(name, names) or f" Its columns are: {', '.join(names[:30])}."
                raise UsageError(f"{location} has no column '{name}'.{hint}")
            roles[role] = tuple(dict.fromkeys((*roles.get(role, ()), index)))
    used = {index for indices in roles.values() for index in indices}
    for role, role_names in remembered.items():
        indices = [index for index in map(find_index, role_names) if index is not None and index not in used]
        if indices and role not in roles:
            if missing := [name for name in role_names if find_index(name) is None]:
                _log.warning("%s lacks %s, which the model was trained on.", location, format_names(missing))
            roles[role] = tuple(indices)
            used.update(indices)
    for role, default_names in DEFAULT_COLUMN_NAMES.items():
        for key in default_names.split():
            if role not in roles and key in keys and keys.index(key) not in used:
                roles[role] = (keys.index(key),)
    for role, (index, *_) in roles.items():
        if (
            role in _COMBINABLE_ROLES
            and not explicit.get(role)
            and keys.count(keys[index]) > 1
            and (index not in used or names.count(names[index]) > 1)
        ):
            raise UsageError(f"{location} has two columns named '{names[index]}'. Rename one.")
    return {role: roles[role] for role in DEFAULT_COLUMN_NAMES if role in roles}


def require_text_column(
    roles: RoleColumns, names: Sequence[str], location: str, remembered: NamesByRole
) -> None:
    """Raise NewscatError unless `roles` has a title or a text."""
    if not {"title", "text"} & roles.keys():
        model_names = [*remembered.get("title", ()), *remembered.get("text", ())]
        hint = f" The model was trained on {format_names(model_names)}." if model_names else ""
        raise NewscatError(
            f"{location} has no title or text column, only {format_names(names)}. "
            f"Name it with `text_column`.{hint}"
        )


def find_unused_name(name: str, used_names: Sequence[str]) -> str:
    """Return `name`, prefixed with `newscat_` until it differs from `used_names` in any letter case."""
    while name in (other.strip().casefold() for other in used_names):
        name = f"newscat_{name}"
    return name
