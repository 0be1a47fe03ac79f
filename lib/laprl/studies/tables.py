"""A study's tidy tables. They change run by run, and a row goes only when another replaces it."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from laprl.runs import store
from laprl.runs.locks import lock
from laprl.settings.errors import UserError
from laprl.settings.kinds import GridSettings
from laprl.settings.stored import same_settings
from laprl.studies.identity import Code, code_of, digest
from laprl.studies.jobs import Job, code_for, identify
from laprl.studies.params import Study
from laprl.studies.rows import COLUMNS, TABLES, Key, Row, key_of, read_table, rows_of, table_text
from laprl.text import from_spreadsheet

RECORD = "study.json"
Run = tuple[str, Key]
"""A kind of job, and its keys."""


class Tables:
    """The tables in `folder`, beside the `planned` jobs that should fill them."""

    def __init__(self, name: str, study: Study, planned: list[Job], folder: Path) -> None:
        self.name, self.study, self.folder = name, study, folder
        self.planned = {_run(job): job for job in planned}
        self._read()
        # Fixed now: rows that appear later are from a launcher with a newer params.yaml.
        present = {(kind, key) for kind, names in TABLES.items() for key in self._rows[names[-1]]}
        self.unplanned = present - self.planned.keys()

    def row(self, job: Job) -> Row | None:
        """The row that says what made the run of this label."""
        rows = self._rows[TABLES[job.kind][-1]].get(key_of(job))
        return rows[0] if rows and rows[0].get("score") != "" else None

    def holds(self, job: Job) -> bool:
        """Whether there is a row of the job's settings. One that records none matches by label."""
        if not (row := self.row(job)):
            return False
        values = self._settings.get(row.get("settings_id", ""))
        if job.parent is None:
            wanted = self.planned[_run(job)].settings
            return values is None or same_settings(values | {"seed": job.keys["seed"]}, wanted)
        if not (parent := self.row(job.parent)) or not self.holds(job.parent):
            return False
        if values is None:
            return not parent.get("code_id")
        return (values["parent"], values["episodes"]) == (parent["id"], job.settings.episodes)  # type: ignore[attr-defined]

    def code(self, job: Job) -> Code | None:
        """What made the job's row, if that is recorded."""
        return self._codes.get((self.row(job) or {}).get("code_id", ""))

    def stale(self) -> list[Job]:
        """The jobs whose row is not what their settings and the code now on disk would give."""
        read = cache(code_of)
        found: dict[Run, Job] = {}
        for run, job in self.planned.items():
            now = identify(job.settings, code_for(job.notebook, job.trained, read))
            inherited = job.parent is not None and _run(job.parent) in found
            if (row := self.row(job)) and (row.get("id") != now or inherited):
                found[run] = job
        return list(found.values())

    def missing(self) -> list[Job]:
        return [job for job in self.planned.values() if not self.row(job)]

    def update(self, jobs: Iterable[Job], drop_unplanned: bool = False) -> None:
        """Enter the finished ones among `jobs`, in turn with any other launcher."""
        (self.folder / "runs").mkdir(parents=True, exist_ok=True)
        with lock(self.folder / "runs" / "tables.lock"):
            self._read()
            fresh = {_run(job) for job in self.planned.values() if self.row(job)}
            fresh -= set(map(_run, self.stale()))
            for job in jobs:
                if not job.done:
                    continue
                held = (self.row(job) or {}).get("id")
                ours = job.id == self.planned[_run(job)].id
                if held == job.id or (_run(job) not in fresh and (ours or not self.holds(job))):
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
        config = store.read_record(job.folder / store.CONFIG)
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
            listing = table == TABLES[job.kind][-1]
            self._rows[table][key_of(job)] = [row | origin for row in rows] if listing else rows

    def _mark(self) -> None:
        stale = set(map(_run, self.stale())) | self.unplanned
        for kind, key in [*self.planned, *self.unplanned]:
            for row in self._rows[TABLES[kind][-1]].get(key, []):
                row["stale"] = str(int((kind, key) in stale))

    def _drop(self) -> None:
        """The run store may not have these runs, so their rows are kept there."""
        dropped: defaultdict[str, list[Row]] = defaultdict(list)
        for kind, key in sorted(self.unplanned):
            for table in TABLES[kind]:
                dropped[table] += self._rows[table].pop(key, [])
        folder = self.folder / "runs" / "dropped" / digest(dropped)
        folder.mkdir(parents=True, exist_ok=True)
        store.write_together({folder / f"{t}.csv": table_text(t, r) for t, r in dropped.items()})

    def _write(self) -> None:
        ordered = {}
        for kind, names in TABLES.items():
            planned = [key for of_kind, key in self.planned if of_kind == kind]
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
            "settings": {key: self._settings[key] for key in sorted(used & self._settings.keys())},
            "code": {key: self._codes[key] for key in sorted(used & self._codes.keys())},
        }
        files = {self.folder / RECORD: store.record_text(record)}
        files |= {self.folder / f"{t}.csv": table_text(t, rows) for t, rows in ordered.items()}
        store.write_together(files)


def _run(job: Job) -> Run:
    return job.kind, key_of(job)
