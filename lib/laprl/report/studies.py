"""Reading a study's tables, and words for what they hold."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from laprl.text import from_spreadsheet


def read_tidy(path: Path) -> pd.DataFrame:
    labels = "method", "game", "experiment", "variant", "map", "commit"
    return pd.read_csv(path, converters=dict.fromkeys(labels, from_spreadsheet))


def span(counts: Iterable[int]) -> str:
    """'5', or '3 to 5' if the counts differ."""
    low, high = int(min(counts)), int(max(counts))
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def stale_rows(runs: pd.DataFrame) -> pd.DataFrame:
    """The rows that are marked, or from a release whose tables had no marks."""
    return runs[runs["stale"] != 0] if "stale" in runs else runs


def stale_caption(count: int, total: int, rows: pd.DataFrame) -> str:
    commits = sorted({str(commit)[:7] for commit in rows.get("commit", []) if commit})
    made = f" (commit {', '.join(commits)})" if 0 < len(commits) <= 4 else ""
    return f"Stale: {count} of {total} runs are from earlier code or settings{made}."
