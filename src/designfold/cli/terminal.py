"""Terminal output: summaries, tables, JSON and progress indicators."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from designfold.reports.text import Notes, Summary, TextTable, sanitize_text

if TYPE_CHECKING:
    from designfold.space import Trial
    from designfold.study import Progress

_MAX_INEQUALITY_LENGTH = 600  # characters


def _make_literal_text(text: str, style: str = "") -> Text:
    """Wrap user-supplied `text`, so that it is interpreted neither as Rich markup nor as control characters."""
    return Text(sanitize_text(text), style=style)


def create_console() -> Console:
    """Create a console for standard output. It is wide for a file or a pipe, so that names are not wrapped."""
    return Console(width=None if sys.stdout.isatty() else 240)


def print_json(content: Mapping[str, object], written_files: Sequence[Path] | None = None) -> None:
    """Print `content` as one JSON object, with any `written_files` under the key "files"."""
    files = {} if written_files is None else {"files": list(map(str, written_files))}
    print(json.dumps({**content, **files}, allow_nan=False))


def print_summary(summary: Summary, written_files: Sequence[Path]) -> None:
    """Print `summary` and the names of `written_files`. The answer follows the tables, so that it stays on screen."""
    console = create_console()
    answer = summary.answer
    print_line(console, summary.title, "bold")
    _print_blocks(console, [*summary.input_tables, *summary.tables, summary.notes])
    console.print()
    print_line(console, answer.headline, "bold red" if answer.is_satisfied is False else "bold")
    for depth, text in answer.inequalities:
        if len(text) > _MAX_INEQUALITY_LENGTH:
            text = f"{text[:_MAX_INEQUALITY_LENGTH]} … (the report has the rest)"
        print_line(console, "  " * (depth + 1) + text, "bold")
    for remark in answer.remarks:
        print_line(console, remark)
    _print_blocks(console, summary.query_results)
    for warning in answer.warnings:
        print_line(console, f"Warning: {warning}", "bold yellow")
    if written_files:
        print_line(console, f"Wrote {written_files[0].parent}: {', '.join(path.name for path in written_files)}.")


def print_line(console: Console, text: str, style: str = "") -> None:
    """Print `text` literally to `console` in the Rich `style`, without inserting line breaks."""
    console.print(_make_literal_text(text, style), soft_wrap=True)


def _print_blocks(console: Console, blocks: Sequence[TextTable | Notes]) -> None:
    for block in filter(None, blocks):
        if isinstance(block, TextTable):
            print_table(console, block)
            continue
        console.print()
        if block.title:
            print_line(console, block.title, "bold")
        for lines, style in ((block.emphasized_lines, "yellow"), (block.lines, "")):
            for line in lines:
                print_line(console, f"- {line}", style)


def print_table(console: Console, content: TextTable) -> None:
    """Print the table `content` to `console` under its title, with the failing rows in red."""
    columns = [
        Column(
            _make_literal_text(name), justify="right" if name in content.numeric_columns else "left", overflow="fold"
        )
        for name in content.header
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, row in enumerate(content.rows):
        table.add_row(*map(_make_literal_text, row), style="bold red" if index in content.failing_rows else None)
    console.print()
    print_line(console, content.title, "bold")
    console.print(table)


@contextmanager
def show_progress_bar(objective: str, budget: int | None) -> Iterator["Progress | None"]:
    """Show a progress bar for `budget` analyses on standard error, with the best value of `objective`.

    Yield the search's progress callback, or None if standard error is not a terminal.
    """
    console = Console(stderr=True)
    if not console.is_terminal:
        yield None
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}"), console=console, transient=True
    ) as bar:
        task = bar.add_task("starting", total=budget)

        def update_bar(latest: "Trial", best: "Trial") -> None:
            state = f"best {objective} {best.objective:.6g}" if best.feasible else "none holds yet"
            bar.update(task, completed=latest.number, description=f"analysis {latest.number}, {state}")

        yield update_bar


@contextmanager
def show_spinner(text: str) -> Iterator[None]:
    """Show a spinner with `text` on standard error, if that is a terminal."""
    console = Console(stderr=True)
    with console.status(text) if console.is_terminal else nullcontext():
        yield
