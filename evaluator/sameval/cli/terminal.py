"""Results on stdout; progress and notices on stderr."""

import json
import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from sameval.core.batch import Progress, log
from sameval.core.table import Table
from sameval.scoring.result import Result
from sameval.scoring.tables import comparison_tables, overview_table, results_table
from sameval_models.errors import printable

_QUIET_SECONDS = 2


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Note: " if record.levelno > logging.INFO else ""
        lines = map(printable, (prefix + record.getMessage()).split("\n"))
        print(*lines, sep="\n", file=sys.stderr, flush=True)


class _Lines:
    """Progress for a log file: a line now and then, and one at the end of a slow stage."""

    def __init__(self) -> None:
        self._stage, self._slow = "", False
        self._began = self._written = 0.0
        self._done = 0

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if stage != self._stage or done < self._done:
            self._stage, self._slow, self._done = stage, done == 0, done
            self._began = self._written = now
        due = now - self._written > _QUIET_SECONDS or (done == total and self._slow)
        if due and done > self._done:
            left = timedelta(seconds=round((now - self._began) / done * (total - done)))
            log.info("%s: %d/%d, %s left", stage, done, total, left)
            self._written, self._done = now, done


class _Bar(bars.Progress):
    """Progress for a terminal: one bar, for the current stage."""

    def __call__(self, stage: str, done: int, total: int) -> None:
        if not self.tasks:
            self.add_task(printable(stage), total=total)
        self.update(self.task_ids[0], completed=done)
        if done == total:
            self.remove_task(self.task_ids[0])


@contextmanager
def progress() -> Iterator[Progress]:
    log.setLevel(logging.INFO)
    log.handlers = [_Notices()]
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _Lines()
        return
    with _Bar(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        "left",
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=3600,
    ) as bar:
        yield bar


def print_table(table: Table) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    table = table.lettered()
    shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column, numeric in zip(table.columns, table.numeric(), strict=True):
        shown.add_column(column, justify="right" if numeric else "left", overflow="fold")
    for line in table.lines:
        shown.add_row(*map(Text, table.texts(line)), style="bold" if line.ours else None)
    console.print(Text(printable(table.title), "bold"), soft_wrap=True)
    console.print(shown)
    for note in table.remarks:
        console.print(Text(printable(note), "dim"), soft_wrap=True)
    console.print()


def print_path(path: Path) -> None:
    print(printable(str(path)))


def print_findings(findings: dict[str, str]) -> None:
    for topic, finding in findings.items():
        for index, line in enumerate(finding.splitlines()):
            print(f"{topic + ':' if index == 0 else '':<16}{printable(line)}", flush=True)


def print_results(results: Sequence[Result], as_json: bool, compare: bool) -> None:
    if as_json:
        for note in dict.fromkeys(note for result in results for note in result.notes):
            log.warning("%s", note)
        print(json.dumps({"results": [asdict(r) for result in results for r in result.rows]}))
        return
    for result in results:
        print_table(results_table(result))
    if len(results) > 1:
        print_table(overview_table(results))
    if compare:
        tables = comparison_tables(results)
        for table in tables:
            print_table(table)
        if not tables:
            log.warning("The paper has no figures for this data.")
