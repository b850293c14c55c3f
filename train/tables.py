"""Rows of text as a Markdown table."""

from collections.abc import Mapping, Sequence

from tabulate import tabulate


def markdown(rows: Sequence[Mapping[str, str]]) -> str:
    """The keys are the headings."""
    return tabulate(rows, headers="keys", tablefmt="github", disable_numparse=True) if rows else ""
