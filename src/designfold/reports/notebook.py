"""Rendering of a summary as an HTML fragment for a notebook cell, which supplies the style sheet."""

from html import escape

from designfold.reports.text import Notes, Summary, TextTable, sanitize_text

_MAX_ROWS = 60
_BOLD = "font-weight: bold"


def render_notebook_html(summary: Summary) -> str:
    """Render the answer of `summary`, followed by its tables and notes."""
    answer = summary.answer
    status_symbol = {True: "✓ ", False: "✗ ", None: ""}[answer.is_satisfied]
    elements = [_render_element("p", f"Warning: {warning}", _BOLD) for warning in answer.warnings]
    elements.append(_render_element("p", status_symbol + answer.headline, _BOLD))
    for depth, text in answer.inequalities:
        elements.append(_render_element("div", text, f"margin-left: {1.5 * (depth + 1)}em"))
    elements += [_render_element("p", remark) for remark in answer.remarks]
    blocks: list[TextTable | Notes] = [*summary.query_results, *summary.tables, summary.notes]
    elements += [
        _render_table(block) if isinstance(block, TextTable) else _render_notes(block) for block in blocks if block
    ]
    # These classes stop MathJax from interpreting dollar signs in user-supplied text.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(elements)}</div>'


def _render_element(tag: str, text: str, style: str = "") -> str:
    return f"<{tag}" + f' style="{style}"' * bool(style) + f">{escape(sanitize_text(text))}</{tag}>"


def _render_table(table: TextTable) -> str:
    """Render up to `_MAX_ROWS` rows of `table`. Failing rows have priority when rows must be omitted."""
    styles = [f"text-align: {'right' if name in table.numeric_columns else 'left'}" for name in table.header]

    def render_row(tag: str, cells: list[str]) -> str:
        elements = (_render_element(tag, cell, style) for cell, style in zip(cells, styles, strict=True))
        return f"<tr>{''.join(elements)}</tr>"

    failing_rows = set(table.failing_rows)
    shown_rows = sorted(sorted(range(len(table.rows)), key=lambda row: row not in failing_rows)[:_MAX_ROWS])
    header = render_row("th", list(table.header))
    rows = [
        render_row("td", ["✗ " * (row in failing_rows) + table.rows[row][0], *table.rows[row][1:]])
        for row in shown_rows
    ]
    title = table.title
    if len(shown_rows) < len(table.rows):
        title += f" ({len(shown_rows)} of {len(table.rows):,} rows)"
    caption = _render_element("caption", title, f"caption-side: top; text-align: left; {_BOLD}; white-space: nowrap")
    return f"<table>{caption}<thead>{header}</thead><tbody>{''.join(rows)}</tbody></table>"


def _render_notes(notes: Notes) -> str:
    title = _render_element("p", notes.title, _BOLD) if notes.title else ""
    items = [_render_element("li", line, _BOLD) for line in notes.emphasized_lines]
    items += [_render_element("li", line) for line in notes.lines]
    return f"{title}<ul>{''.join(items)}</ul>"
