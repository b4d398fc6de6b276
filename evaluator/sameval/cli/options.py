"""Options that several commands have."""

from pathlib import Path
from typing import Annotated

from typer import Option

Select = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="{selections}. Repeatable; by default f-measure and iou."),
]
Measures = Annotated[
    list[str] | None, Option("--measure", metavar="NAME", help="{measures}. Repeatable.")
]
ProtocolName = Annotated[
    str | None, Option("--protocol", metavar="NAME", help="standard or published. By default both.")
]
HeadFile = Annotated[Path | None, Option(metavar="FILE", help="A head from `sameval fit`.")]
Compare = Annotated[bool, Option("--compare", help="Also show the paper's tables.")]
RunName = Annotated[str | None, Option(metavar="TEXT", help="The run's name in tables.")]
Input = Annotated[Path, Option(metavar="FILE|DIR", help="A photo, or a folder of them.")]
Output = Annotated[Path, Option(metavar="DIR", help="Where the results go.")]
