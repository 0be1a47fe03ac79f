"""The folder of a run that is made at the keyboard, where any cell can be edited and run again.

Training always starts from what the cells now say. It resumes only a run that they also began.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, Timeout

from laprl.runs import digests, sources, store
from laprl.runs.job import require_read
from laprl.runs.locks import lock
from laprl.settings.errors import UserError
from laprl.settings.kinds import RunSettings
from laprl.settings.stored import same_settings

CELLS = "the cells that ran"
"""In the record of such a run, this stands where a notebook's file would."""


def claim(
    job: Mapping[str, Any], settings: RunSettings, ran: list[str]
) -> tuple[Path, BaseFileLock]:
    """Lock the folder of the interrupted run that the cells `ran` began, or else a new folder.

    Folders are numbered: `name`, `name-2`, `name-3` and so on.
    """
    require_read(job)
    _require_current_modules()
    base, program = Path(job.get("folder") or _default_folder(settings)), digests.of_cells(ran)
    for number in count(1):
        folder = base if number == 1 else Path(f"{base}-{number}")
        new = not any((folder / name).exists() for name in (store.CONFIG, *store.RESULT_FILES))
        if new or _was_begun_by(folder, settings, program):
            folder.mkdir(parents=True, exist_ok=True)
            with suppress(Timeout):  # Another kernel is training it.
                (held := lock(folder / store.WRITER, wait=0)).acquire()
                break
    (folder / store.STOP).unlink(missing_ok=True)
    if store.has_checkpoint(folder):
        print(f"Resuming the run in {folder}")
    else:
        print(f"A new run, in {folder}")
        store.write_config(folder, settings, {CELLS: program})
        save_cells(folder, ran)
    return folder.absolute(), held


def save_cells(folder: Path, ran: list[str]) -> None:
    """Write the cells as a notebook, so that the folder holds the source that made it."""
    cells = [
        {"cell_type": "code", "source": cell, "metadata": {}, "outputs": [], "execution_count": 0}
        for cell in ran
    ]
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}
    store.write_atomically(folder / store.NOTEBOOK, json.dumps(notebook, indent=1))


def _was_begun_by(folder: Path, settings: RunSettings, program: str) -> bool:
    try:
        config = store.read_record(folder / store.CONFIG)
        files = dict(config["code"])
        same = files.pop(CELLS) == program and same_settings(config["settings"], settings)
    except (UserError, OSError, KeyError):
        return False
    in_memory = sources.recorder.code()
    same &= all(
        in_memory.get(name, old) == old == sources.on_disk(name) for name, old in files.items()
    )
    return same and not (folder / store.SUMMARY).exists()


def _require_current_modules() -> None:
    """Python does not import a module twice, so an edit to one would silently have no effect."""
    seen = sources.recorder.seen
    for path in sources.imported_files():
        if path in seen and seen[path] != digests.of_path(path):
            name = sources.name_of(path)
            raise UserError(f"{name} has changed since it was imported: restart the kernel")


def _default_folder(settings: RunSettings) -> Path:
    words = [getattr(settings, name, None) for name in ("method", "agent", "env", "map")]
    label = f"{' on '.join(filter(None, words))} seed {getattr(settings, 'seed', 0)}"
    return Path("runs", re.sub(r"[^\w-]", "-", f"notebook {label if any(words) else 'shapley'}"))
