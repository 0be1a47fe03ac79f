"""Check the committed results: redraw their tables, and train a sample of their runs again.

Everything happens in a scratch folder, so the checkout stays as it is. docs/results.md says what
counts as agreement. The exit status is 1 if anything disagrees.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from laprl.build.devices import cores
from laprl.runs import provenance
from laprl.studies.jobs import Job
from laprl.studies.params import read_params
from laprl.studies.plan import plan
from laprl.studies.rows import COLUMNS, ORIGIN, Row, key_of, read_table, tables_of

RESULTS = Path("results")
TOLERANCE = 0.5
"""On another machine, a run's result may move by this share of its study's largest result."""


@dataclass(frozen=True)
class Verdict:
    subject: str
    agrees: bool | None
    """None if the subject could not be checked."""
    detail: str

    def __str__(self) -> str:
        word = {True: "agrees", False: "DISAGREES", None: "not checked"}[self.agrees]
        return f"{word:<12}{self.subject}: {self.detail}"


def laprl(project: Path, *words: str, threads: str = "1") -> None:
    subprocess.run(
        [sys.executable, "-m", "laprl", *words],
        cwd=project,
        env=os.environ | {"OMP_NUM_THREADS": threads},
        capture_output=True,
        check=True,
        text=True,
    )


def redraw(name: str, project: Path) -> Verdict:
    """Draw the study's report from its rows, and compare the tables that git tracks."""
    folder = RESULTS / name
    patterns = [f"{folder}/tables/*/*.md", f"{folder}/headline_*.json"]
    tracked = subprocess.check_output(["git", "ls-files", *patterns], text=True).splitlines()
    if not tracked:
        return Verdict(f"{name}, tables", None, "git tracks none")
    (project / folder).mkdir()
    for file in ["study.json", *(f"{table}.csv" for table in COLUMNS)]:
        shutil.copy(folder / file, project / folder)
    laprl(project, "report", "--study", name)
    differing = [
        file
        for file in tracked
        if not (project / file).exists() or (project / file).read_text() != Path(file).read_text()
    ]
    shutil.rmtree(project / folder)  # No committed row may pass for a retrained one.
    detail = ", ".join(differing) or f"{len(tracked)} redrawn"
    return Verdict(f"{name}, tables", not differing, detail)


def rows(folder: Path, table: str, job: Job) -> list[Row]:
    return read_table(folder / f"{table}.csv").get(key_of(job), [])


def differences(job: Job, committed: Path, retrained: Path) -> list[str]:
    """Describe each cell of a run that differs, apart from its timings and its origin."""
    found = []
    for table in reversed(tables_of(job)):
        for old, new in zip_longest(rows(committed, table, job), rows(retrained, table, job)):
            old, new = old or {}, new or {}
            for column in {**old, **new}:
                was, now = old.get(column, ""), new.get(column, "")
                if was != now and column not in ORIGIN and "second" not in column:
                    found.append(f"{column} in {table}.csv was {was or 'empty'}, and is {now}")
    return found


def same_machine(row: Row) -> bool:
    """Say whether this CPU and these packages round as the ones that made the row."""
    versions = "; ".join(map(" ".join, provenance.versions({}).items()))
    alike = (row["hardware"], row["versions"]) == (provenance.processor(), versions)
    return alike and int(row["threads"]) <= cores()


def retrain(name: str, job: Job, project: Path) -> Verdict:
    folder, listing = RESULTS / name, tables_of(job)[-1]
    (old,) = rows(folder, listing, job)
    laprl(project, "study", name, "--only", job.label, threads=old["threads"])
    (new,) = rows(project / folder, listing, job)
    study = [row for (row,) in read_table(folder / f"{listing}.csv").values()]
    result = {"grid": "cosine", "features": "fresh_roughness"}.get(job.kind, "score")
    if old.get("fresh_roughness") and not any(float(row["score"] or 0) for row in study):
        result = "fresh_roughness"  # In a world without a goal, every score would agree.
    subject, was, now = f"{name}, {job.label}", float(old[result]), float(new[result])
    if not (found := differences(job, folder, project / folder)):
        return Verdict(subject, True, f"{result} {was:.4g}, and every other number exactly")
    if same_machine(old):
        return Verdict(subject, False, f"{found[0]} ({len(found)} numbers differ)")

    place = "map" if job.kind == "grid" else "game"
    peers = [float(row[result]) for row in study if row[place] == old[place] and row[result]]
    allowed = TOLERANCE * max(map(abs, peers))
    detail = f"{result} was {was:.4g}, and is {now:.4g}; another machine may move it {allowed:.2g}"
    return Verdict(subject, abs(now - was) <= allowed, detail)


def sample(name: str, options: argparse.Namespace) -> list[Job]:
    """Choose among the runs that are short enough, and whose rows claim to be current."""
    listings = {
        table: read_table(RESULTS / name / f"{table}.csv") for table in ("runs", "grid_runs")
    }
    _, study = read_params(Path("params.yaml")).find(name)
    eligible = [
        job
        for job in plan(name, study)
        for row in listings.get(tables_of(job)[-1], {}).get(key_of(job), [])
        if row.get("stale") == "0" and float(row["train_seconds"]) <= options.seconds
    ]
    rng = random.Random(f"{options.seed} {name}")
    return rng.sample(eligible, min(options.runs, len(eligible)))


def check(name: str, jobs: list[Job]) -> list[Verdict]:
    verdicts = []
    with tempfile.TemporaryDirectory(prefix="laprl-") as scratch:
        project = Path(scratch)
        shutil.copy("params.yaml", project)
        for folder in (Path("notebooks"), RESULTS / "gallery"):
            if folder.exists():
                shutil.copytree(folder, project / folder)
        (project / RESULTS).mkdir(exist_ok=True)
        try:
            verdicts.append(redraw(name, project))
            verdicts += (retrain(name, job, project) for job in jobs)
        except subprocess.CalledProcessError as error:
            verdicts.append(Verdict(name, False, error.stderr or str(error)))
    if not jobs:
        verdicts.append(Verdict(f"{name}, runs", None, "each is stale, or over --seconds"))
    print(*verdicts, sep="\n", flush=True)
    return verdicts


def main() -> None:
    committed = sorted(path.parent.name for path in RESULTS.glob("*/study.json"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help="by default all but quick and *-tuning")
    parser.add_argument("--seed", type=int, default=0, help="another seed draws other runs")
    parser.add_argument("--runs", type=int, default=1, help="how many to train of each study")
    parser.add_argument("--seconds", type=float, default=45, help="leave out longer runs")
    options = parser.parse_args()
    if unknown := set(options.studies) - set(committed):
        parser.error(f"{RESULTS}/ has no study {', '.join(sorted(unknown))}")
    names = options.studies or [n for n in committed if n != "quick" and not n.endswith("-tuning")]

    samples = [sample(name, options) for name in names]
    with ThreadPoolExecutor(cores()) as pool:
        found = [verdict.agrees for part in pool.map(check, names, samples) for verdict in part]
    print(
        f"{found.count(True)} agree, {found.count(False)} disagree, {found.count(None)} unchecked"
    )
    sys.exit(False in found or True not in found)


if __name__ == "__main__":
    main()
