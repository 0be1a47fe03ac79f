"""A study's tidy tables. They change run by run, and a row goes only when another replaces it."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from laprl.runs import digests, sources, store
from laprl.runs.digests import digest
from laprl.runs.locks import lock
from laprl.runs.sources import Code
from laprl.settings.errors import UserError
from laprl.settings.kinds import GridSettings
from laprl.settings.stored import same_settings
from laprl.studies.jobs import Job
from laprl.studies.params import Study
from laprl.studies.rows import (
    COLUMNS,
    TABLES,
    Key,
    Row,
    key_of,
    read_table,
    rows_of,
    table_text,
    tables_of,
)
from laprl.text import from_spreadsheet

RECORD = "study.json"
Run = tuple[tuple[str, ...], Key]
"""The tables that hold a run, and its keys in them."""


class Tables:
    """The tables in `folder`, beside the `planned` jobs that should fill them."""

    def __init__(self, name: str, study: Study, planned: list[Job], folder: Path) -> None:
        self.name, self.study, self.folder = name, study, folder
        self.planned = {_run(job): job for job in planned}
        self._same: dict[tuple[str, str], bool] = {}
        self._read()
        # Fixed now: rows that appear later are from a launcher with a newer params.yaml.
        present = {(names, key) for names in TABLES.values() for key in self._rows[names[-1]]}
        self.unplanned = present - self.planned.keys()

    def row(self, job: Job) -> Row | None:
        """Return the row that says what made the run of this label."""
        rows = self._rows[tables_of(job)[-1]].get(key_of(job))
        return rows[0] if rows and (job.kind != "pqn" or rows[0]["score"]) else None

    def holds(self, job: Job) -> bool:
        """Say whether a row has the job's settings. One that records none matches by label."""
        if not (row := self.row(job)):
            return False
        values = self._settings.get(row.get("settings_id", ""))
        if job.parent is None:
            if values and (pair := (row["settings_id"], job.label)) not in self._same:
                self._same[pair] = same_settings(values | {"seed": job.keys["seed"]}, job.settings)
            return not values or self._same[pair]
        if not (parent := self.row(job.parent)) or not self.holds(job.parent):
            return False
        if values is None:
            return not parent.get("code_id")
        return (values["parent"], values["episodes"]) == (parent["id"], job.settings.episodes)  # type: ignore[attr-defined]

    def stale(self) -> dict[str, list[str]]:
        """Say, by label, what has changed since the run of each stale row was made."""
        now = cache(sources.on_disk)
        changed = cache(lambda code_id: sources.changed(self._codes.get(code_id), now))
        found: dict[str, list[str]] = {}
        for job in self.planned.values():
            if row := self.row(job):
                inherited = found.get(job.parent.label, []) if job.parent else []
                causes = changed(row.get("code_id", "")) + inherited
                if causes := causes + ["its settings"] * (not self.holds(job)):
                    found[job.label] = causes
        return found

    def has_wrong_marks(self) -> bool:
        stale, rows = self.stale(), ((job, self.row(job)) for job in self.planned.values())
        return any(
            row and row.get("stale", "1") != str(int(job.label in stale)) for job, row in rows
        )

    def missing(self) -> list[Job]:
        return [job for job in self.planned.values() if not self.row(job)]

    def update(self, jobs: Iterable[Job], drop_unplanned: bool = False) -> None:
        """Enter the finished ones among `jobs`, in turn with any other launcher."""
        (self.folder / "runs").mkdir(parents=True, exist_ok=True)
        with lock(self.folder / "runs" / "tables.lock"):
            self._read()
            stale, now = self.stale(), cache(sources.on_disk)
            for job in (job for job in jobs if job.done):
                config, row = job.config, self.row(job)
                # A row gives way to a stale run only if it is stale too, and was not to be kept.
                kept = row and (job.label not in stale or (job.stale and self.holds(job)))
                current = not sources.changed(config.get("code"), now)
                if current or not kept or (row or {}).get("id") == config.get("id"):
                    self._enter(job)
            self._mark()
            if drop_unplanned and self.unplanned:
                self._drop()
            self._write()

    def _read(self) -> None:
        self._rows = {table: read_table(self.folder / f"{table}.csv") for table in COLUMNS}
        record = store.read_record(self.folder / RECORD) if (self.folder / RECORD).exists() else {}
        self._maps: dict[str, str | None] = record.get("maps", {})
        self._settings: dict[str, dict[str, Any]] = record.get("settings", {})
        self._codes: dict[str, Code] = record.get("code", {})
        for table in ("runs", "grid_runs"):
            if twice := [key for key, rows in self._rows[table].items() if len(rows) > 1]:
                raise UserError(f"{self.folder / table}.csv has two rows for {', '.join(twice[0])}")

    def _enter(self, job: Job) -> None:
        config = job.config
        values = {name: value for name, value in config["settings"].items() if name != "seed"}
        origin = {"id": config.get("id") or "", "settings_id": digest(values), "code_id": ""}
        self._settings[origin["settings_id"]] = values
        if code := config.get("code"):
            origin["code_id"] = digest(code)
            self._codes[origin["code_id"]] = code
        if isinstance(job.settings, GridSettings):
            self._maps[job.keys["map"]] = job.settings.layout
        grid = self.study.grid if job.kind == "grid" else None
        first_seed = (
            grid is not None and grid.seeds_of(job.keys["experiment"])[0] == job.keys["seed"]
        )
        for table, rows in rows_of(job, with_vectors=first_seed).items():
            listing = table == tables_of(job)[-1]
            self._rows[table][key_of(job)] = [row | origin for row in rows] if listing else rows

    def _mark(self) -> None:
        labels = self.stale()
        stale = {run for run, job in self.planned.items() if job.label in labels} | self.unplanned
        for names, key in [*self.planned, *self.unplanned]:
            for row in self._rows[names[-1]].get(key, []):
                row["stale"] = str(int((names, key) in stale))

    def _drop(self) -> None:
        """Move the unplanned rows into the run store, which may not have their runs."""
        dropped: defaultdict[str, list[Row]] = defaultdict(list)
        for names, key in sorted(self.unplanned):
            for table in names:
                dropped[table] += self._rows[table].pop(key, [])
        folder = self.folder / "runs" / "dropped" / digest(dropped)
        folder.mkdir(parents=True, exist_ok=True)
        store.write_together({folder / f"{t}.csv": table_text(t, r) for t, r in dropped.items()})

    def _write(self) -> None:
        ordered = {}
        for names in TABLES.values():
            planned = [key for tables, key in self.planned if tables == names]
            for table in names:
                keys = dict.fromkeys([*planned, *self._rows[table]])
                ordered[table] = [row for key in keys for row in self._rows[table].get(key, [])]
        listed = [row for names in TABLES.values() for row in ordered[names[-1]]]
        used = {row.get(name, "") for row in listed for name in ("settings_id", "code_id")}
        drawn = {from_spreadsheet(row["map"]) for row in ordered["grid_runs"]}
        maps = {
            job.keys["map"]: job.settings.layout
            for job in self.planned.values()
            if isinstance(job.settings, GridSettings)
        }
        record = {
            "study": self.name,
            "note": self.study.note,
            "missing": [job.label for job in self.missing() if job.kind != "grid"],
            "grid_missing": [job.label for job in self.missing() if job.kind == "grid"],
            "maps": maps | {name: text for name, text in self._maps.items() if name in drawn},
            **self.study.swept(),
            "comparisons": self.study.pqn.compared() if self.study.pqn else {},
            # DVC redraws the reports when this file changes, and so when their options do.
            "report": self.study.report.model_dump() | {"parts": self.study.parts()},
            "references": (name := self.study.report.references) and digests.of_path(Path(name)),
            "settings": {key: self._settings[key] for key in sorted(used & self._settings.keys())},
            "code": {key: self._codes[key] for key in sorted(used & self._codes.keys())},
        }
        files = {self.folder / RECORD: store.record_text(record)}
        files |= {self.folder / f"{t}.csv": table_text(t, rows) for t, rows in ordered.items()}
        store.write_together(files)


def _run(job: Job) -> Run:
    return tables_of(job), key_of(job)
