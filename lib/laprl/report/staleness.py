"""Which rows of a study's tables are stale, and how a report says so."""

import pandas as pd

MARK = "‡"


def stale_rows(runs: pd.DataFrame) -> pd.DataFrame:
    """The rows that are marked, or from a release whose tables had no marks."""
    return runs[runs["stale"] != 0] if "stale" in runs else runs


def stale_caption(count: int, total: int, rows: pd.DataFrame) -> str:
    commits = sorted({str(commit)[:7] for commit in rows.get("commit", []) if commit})
    made = f" (commit {', '.join(commits)})" if 0 < len(commits) <= 4 else ""
    return f"Stale: {count} of {total} runs are from earlier code or settings{made}."
