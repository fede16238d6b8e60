"""Pick the column or feature that plays a role, without guessing."""

import re
from collections.abc import Collection

from imgcls.runtime.errors import UserError, listing, suggestion

_NUMBER = "id|uid|instanceuid|identifier|no|nr|nbr|num|number|code"
_PEOPLE = "patient|subj(ect)?|participant|person|individual|identity|writer|speaker|signer|driver|donor|user"
_PERSON = rf"({_PEOPLE})({_NUMBER})?|patientname|pid|animal({_NUMBER})"
_THINGS = "group|video|lesion|study|exam|series|scan|session|sequence|seq|track|clip"
USUAL_NAMES = {
    "image": r"(image|img|photo|picture)s?(file)?(path|name)?s?|(rel|relative|full)?(file|f)?path|files?|f(ile)?names?",
    "id": r"(image|img|photo|file)?(id|name)(code)?",
    "label": r"labels?|class(es)?|(class|label|category)(name|id)s?|categor(y|ies)|(target|tag|genre)s?|species|breed",
    "split": r"split|subset|partition|(data)?set",
    "group": r"(group|patient|video)(id|name)?|subjectid",
    "finding": r"dx|diagnos[ie]s|finding(label)?s?",
    "person": _PERSON,
    "identity": rf"{_PERSON}|(case|slide|specimen)({_NUMBER})?|({_THINGS})({_NUMBER})",
    "shape": r"shape(label|class)?",
    "texture": r"texture(label|class)?",
    "caption": r"captions?",
    "description": r"description|title|text|alt(text)?",
    "note": r"caption|description|title|text|(note|comment)s?|url|licen[cs]e|author|source|date|width|height|unnamed0",
}


def choose_column(key: str, named: str | None, candidates: list[str], columns: Collection[str], place: object) -> str:
    """The column that the config's `data.{key}` names, or else the only candidate."""
    if named is not None:
        matches = [named] if named in columns else [name for name in columns if plain(name) == plain(named)]
        if len(matches) != 1:
            raise UserError(f"data.{key}: {place} has no column {named!r}. {suggestion(named, columns)}")
        return matches[0]
    if len(candidates) != 1:
        role, options = key.replace("_", " "), listing(candidates or columns, 30)
        raise UserError(f"Cannot tell the {role} of {place} among {options}. Choose with --config.data.{key}=NAME.")
    return candidates[0]


def plain(name: str) -> str:
    """`File Name` and `file_name` are one name."""
    return re.sub(r"[\W_]+", "", name.lower())


def named_like(columns: Collection[str], role: str) -> list[str]:
    return [column for column in columns if re.fullmatch(USUAL_NAMES[role], plain(column))]
