"""Pick the column or feature that plays a role, without guessing."""

from collections.abc import Collection

from imgcls.errors import UserError, listing, suggestion


def choose_column(key: str, named: str | None, candidates: list[str], columns: Collection[str], place: object) -> str:
    """The column that the config's `data.{key}` names, or else the only candidate."""
    if named is not None:
        matches = [named] if named in columns else [name for name in columns if name.lower() == named.lower()]
        if len(matches) != 1:
            raise UserError(f"data.{key}: {place} has no column {named!r}. {suggestion(named, columns)}")
        return matches[0]
    if len(candidates) != 1:
        role, options = key.replace("_", " "), listing(candidates or columns, 30)
        raise UserError(f"Cannot tell the {role} of {place} among {options}. Choose with --config.data.{key}=NAME.")
    return candidates[0]
