"""The Typer application, and how the library's option groups become options."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import Field, fields, is_dataclass
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

import sameval
from sameval.options import Compute, Data, PathName
from sameval.settings import Settings, option_name

Command = Callable[..., None]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]

_PANELS = {Data: "Images", Compute: "Model and device", Settings: "Mask generator"}
_CLI_TYPES: dict[Any, Any] = {PathName | None: str | None, str | Sequence[str]: list[str] | None}

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
)


class ListsSelections(TyperCommand):
    """Looks the selections up only when help is asked for, because they are slow to import."""

    def format_help(self, *arguments: Any) -> None:
        for option in self.params:
            if isinstance(option, TyperOption) and option.name == "select":
                from sameval.scoring.selections import CHOICES, DEFAULT

                option.help = f"{CHOICES}. Repeatable; by default {' and '.join(DEFAULT)}."
        super().format_help(*arguments)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sameval {sameval.__version__}")
        raise typer.Exit


@app.callback()
def _sameval(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Measure how well Segment Anything finds shadows.

    Example: sameval run --dataset demo --model vit_b
    """


def with_groups(*without: str) -> Callable[[Command], Command]:
    """Turn each parameter of type Data, Compute or Settings into an option for each field."""

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        groups = {name: p.annotation for name, p in own.items() if p.annotation in _PANELS}

        def offered(group: type) -> list[Field]:
            assert is_dataclass(group)
            return [field for field in fields(group) if field.name not in without]

        @functools.wraps(command)
        def grouped(**values: Any) -> None:
            for name, group in groups.items():
                given = {field.name: values.pop(field.name) for field in offered(group)}
                values[name] = group(**{k: v for k, v in given.items() if v is not None})
            command(**values)

        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in own.values() if p.name not in groups]
        parameters += [_option(f, group) for group in groups.values() for f in offered(group)]
        grouped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        grouped.__annotations__ = {p.name: p.annotation for p in parameters}
        return grouped

    return decorate


def _option(field: Field, group: type) -> inspect.Parameter:
    option = typer.Option(
        *(field.metadata.get("flags") or [option_name(field.name)]),
        help=field.metadata["help"],
        metavar=field.metadata.get("metavar", "X" if field.type is float else "N"),
        rich_help_panel=_PANELS[group],
    )
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if field.default == () else field.default,
        annotation=Annotated[_CLI_TYPES.get(field.type, field.type), option],
    )
