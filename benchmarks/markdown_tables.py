"""Markdown tables, printed row by row."""


def print_header(*column_names: str) -> None:
    """Start a table with the given `column_names`."""
    print()
    print_row(*column_names)
    print_row(*["---"] * len(column_names))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
