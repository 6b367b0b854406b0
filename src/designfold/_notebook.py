"""The HTML display of results in a notebook."""

from pkgutil import resolve_name


def render_html(result: object, summarizer_name: str) -> str:
    """Return the HTML of `result`, as summarized by the function `summarizer_name` of `designfold.reports`.

    The reports depend on every type of result, so a result resolves its renderer by name when it is displayed.
    """
    summarize = resolve_name(f"designfold.reports:{summarizer_name}")
    return resolve_name("designfold.reports:render_notebook_html")(summarize(result))
