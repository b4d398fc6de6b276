"""The Typer application, and how the library's option groups become options."""

import functools
import inspect
import json
from collections.abc import Callable, Sequence
from dataclasses import Field, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import sameval
from sameval.core.options import Compute, Data, PathName
from sameval.core.settings import Settings, is_whole, option_name
from sameval_models.errors import SamevalError

Command = Callable[..., None]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]

ONE_PROCESS = ("workers", "scheduler", "tls_ca_file", "tls_cert", "tls_key")
"""The options that a command leaves out if it does not spread its work."""

_PANELS = {Data: "Images", Compute: "Model and device", Settings: "Mask generator"}
_CLI_TYPES: dict[Any, Any] = {
    PathName | None: str | None,
    str | Sequence[str]: list[str] | None,
    PathName | Sequence[PathName] | None: list[str] | None,
    Settings.__annotations__["point_grids"]: str | None,
}


def _in_plain_words(parameters: list[Any]) -> list[Any]:
    """Typer's own help shows Python's types, such as <bool>, and puts arguments in braces."""
    for parameter in parameters:
        is_argument = parameter.param_type_name == "argument"
        if is_argument:
            parameter.get_usage_pieces = lambda _, name=parameter.metavar: [name]
        if is_argument or parameter.is_flag:
            parameter.display_type_rich = lambda **_: None
    return parameters


class _Group(TyperGroup):
    def get_params(self, context: Any) -> list[Any]:
        return _in_plain_words(super().get_params(context))


app = typer.Typer(
    cls=_Group,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
)


class HelpfulCommand(TyperCommand):
    """Fills in lists of choices only when help is asked for, because they are slow to import."""

    def get_params(self, context: Any) -> list[Any]:
        return _in_plain_words(super().get_params(context))

    def format_help(self, *arguments: Any) -> None:
        for parameter in self.params:
            if "{" in (text := getattr(parameter, "help", None) or ""):
                parameter.help = text.format_map(_choices())  # type: ignore[attr-defined]
        super().format_help(*arguments)


def _choices() -> dict[str, str]:
    from sameval.data.catalog import DATASETS
    from sameval.scoring.measures import MEASURES
    from sameval.scoring.selections import CHOICES

    lists = {"datasets": DATASETS, "selections": CHOICES, "measures": MEASURES}
    return {name: ", ".join(choices) for name, choices in lists.items()}


def numbers(option: str, text: str) -> list[float]:
    """The numbers in a value such as 3,4.5. Whole ones stay whole."""
    try:
        values = [float(part) for part in text.split(",")]
    except ValueError:
        raise SamevalError(f"{option} takes numbers with commas between, not {text!r}.") from None
    return [int(value) if value.is_integer() else value for value in values]


def _read_grids(path: str) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise SamevalError(f"--point-grids: {path} cannot be read as JSON ({error}).") from error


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
                if given.get("point_grids"):
                    given["point_grids"] = _read_grids(given["point_grids"])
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
        metavar=field.metadata.get("metavar", "N" if is_whole(field) else "X"),
        rich_help_panel=_PANELS[group],
    )
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if field.default == () else field.default,
        annotation=Annotated[_CLI_TYPES.get(field.type, field.type), option],
    )
