"""Say where runs came from, when that should change how their numbers are read.

Runs may be stale, differ in their hardware or in the versions of packages, or be one run under
several labels. Each function takes rows from `studies.read_runs`. `label` is the column whose
values are compared, and `within` are the columns that a comparison holds fixed, besides the seed.
"""

from collections import defaultdict
from collections.abc import Iterable

import pandas as pd


def caption(runs: pd.DataFrame, label: str, within: list[str], note: str, missing: int) -> str:
    """Return what a caption must say of these runs, and of their study's note and missing runs."""
    said = [note, f"Incomplete study; runs missing: {missing} (see notes.md)." if missing else ""]
    if len(old := runs[runs["stale"] != 0]):
        commits = sorted({commit[:7] for commit in old["commit"] if commit})
        made = f" (commit {', '.join(commits)})" if 0 < len(commits) <= 4 else ""
        said += [f"Stale: {len(old)} of {len(runs)} runs are from earlier code or settings{made}."]
    said += mixed_hardware(runs["hardware"]) + mixed_versions(runs["versions"])
    return " ".join(filter(None, said + shared_runs(runs, label, within)))


def notes(
    runs: pd.DataFrame, label: str, within: list[str], note: str, missing: list[str]
) -> list[str]:
    """List a study's note, and its runs that are missing, stale, mixed or shared."""
    said = [note] if note else []
    said += [f"Missing, having failed or not yet run: {run}." for run in missing]
    said += stale_notes(runs, label, within) + mixed_hardware(runs["hardware"])
    return said + mixed_versions(runs["versions"]) + shared_runs(runs, label, within)


def stale_notes(runs: pd.DataFrame, label: str, within: list[str], subject: str = "") -> list[str]:
    """Return a sentence for each group of stale runs, which names its seeds, or one for all."""
    if len(runs) and (runs["stale"] != 0).all():
        return [f"Stale: {subject}every run of {listed(list(runs[label].unique()))}."]
    groups = runs[runs["stale"] != 0].groupby([label, *within], sort=False)["seed"]
    seeds = {key: ", ".join(map(str, group.unique())) for key, group in groups}
    return [
        f"Stale: {subject}{name} on {', '.join(reversed(place))}, seed {numbers}."
        for (name, *place), numbers in seeds.items()
    ]


def mixed_hardware(cells: pd.Series) -> list[str]:
    """Count the runs of each processor, since two may take one seed along different paths."""
    counts = [f"{name} ({count})" for name, count in cells[cells != ""].value_counts().items()]
    return [f"Runs differ in hardware: {listed(counts, most=4)}."] if counts[1:] else []


def mixed_versions(cells: pd.Series) -> list[str]:
    """Name the packages in which runs differ, from cells such as `torch 2.13.0; numpy 2.3.1`."""
    versions = defaultdict(set)
    for entry in ";".join(cells).split(";"):
        package, _, version = entry.strip().partition(" ")
        versions[package].add(version)
    mixed = [f"{name} {' and '.join(sorted(v))}" for name, v in versions.items() if len(v) > 1]
    said = [f"Runs differ in versions: {'; '.join(mixed)}."] if mixed else []
    if 0 < (unknown := (cells == "").sum()) < len(cells):
        said.append(f"Versions are not recorded for {unknown} of {len(cells)} runs.")
    return said


def shared_runs(runs: pd.DataFrame, label: str, within: list[str]) -> list[str]:
    """Name the labels whose rows have the same id, and so are the very same runs."""
    groups = runs[runs["id"] != ""].groupby([*within, "seed", "id"], sort=False)[label]
    twins = dict.fromkeys(" and ".join(names) for _, names in groups if len(names) > 1)
    return [
        f"{names} are one run under different labels, so they cannot differ." for names in twins
    ]


def span(counts: Iterable[int]) -> str:
    """Write counts as '5', or as '3 to 5' if they differ."""
    low, high = int(min(counts)), int(max(counts))
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def listed(names: list[str], most: int = 12) -> str:
    """Join the names with commas, and only count those after the first `most`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
