"""Holding the public API's arguments to their annotations, so that a wrong type is named."""

import functools
import inspect
import numbers
import os
import reprlib
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import fields
from typing import Any

from sameval_models.errors import SamevalError, near_match

_ACCEPTED = {int: numbers.Integral, float: numbers.Real}


def checked[**Arguments, Returned](
    function: Callable[Arguments, Returned],
) -> Callable[Arguments, Returned]:
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Returned:
        try:
            given = signature.bind(*arguments, **named).arguments
        except TypeError as error:
            unknown = [name for name in named if name not in signature.parameters]
            advice = near_match(unknown[0], signature.parameters) if unknown else ""
            raise SamevalError(f"{function.__qualname__}: {error}.{advice}") from None
        for name, value in given.items():
            _check(name, value, signature.parameters[name].annotation)
        return function(*arguments, **named)

    return call


def check_fields(options: Any) -> None:
    """The same, for a dataclass."""
    for field in fields(options):
        _check(field.name, getattr(options, field.name), field.type)


def _check(name: str, value: object, annotation: Any) -> None:
    if not _fits(value, annotation):
        raise SamevalError(f"`{name}` must be {_in_words(annotation)}, not {reprlib.repr(value)}.")


def _fits(value: Any, annotation: Any) -> bool:
    kind, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if kind in (Any, inspect.Parameter.empty):
        return True
    if kind is typing.Union:
        return any(_fits(value, part) for part in parts)
    if kind is bool:
        return value in (True, False) if isinstance(value, typing.Hashable) else False
    if not isinstance(value, _ACCEPTED.get(kind, kind)):
        return False
    if parts and isinstance(value, Mapping):
        return all(_fits(k, parts[0]) and _fits(v, parts[-1]) for k, v in value.items())
    if parts and issubclass(kind, Iterable) and isinstance(value, Collection):
        return all(_fits(item, parts[0]) for item in value)
    return True


def _in_words(annotation: Any) -> str:
    kind, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if kind is typing.Union:
        return " or ".join(dict.fromkeys(map(_in_words, parts)))
    if parts and issubclass(kind, Iterable) and kind is not Mapping:
        return "a list" if parts[0] is Any else f"a list of ({_in_words(parts[0])})"
    words = {types.NoneType: "None", os.PathLike: "a path", Callable: "a function"}
    return words.get(kind, kind.__name__)
