"""The base of everything that people write in a YAML file."""

from collections.abc import Iterator

from pydantic import BaseModel, ConfigDict

NOT_A_NUMBER = "should be a number, not true"


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


def true_for_numbers(
    given: object, valid: object, place: tuple[str | int, ...] = ()
) -> Iterator[tuple[str | int, ...]]:
    """Yield each place where `true` has passed for the number 1, as pydantic lets it. `false` may mean 0."""
    if isinstance(valid, BaseModel):
        aliases = {name: field.alias for name, field in type(valid).model_fields.items()}
        valid = {aliases.get(name) or name: value for name, value in valid}
    if given is True and type(valid) in (int, float):
        yield place
    elif isinstance(given, dict) and isinstance(valid, dict):
        for key in filter(valid.__contains__, given):
            yield from true_for_numbers(given[key], valid[key], (*place, key))
    elif isinstance(given, list) and isinstance(valid, list | tuple):
        for index, pair in enumerate(zip(given, valid, strict=False)):
            yield from true_for_numbers(*pair, (*place, index))
