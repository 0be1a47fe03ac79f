"""Run the report notebooks. One draws in a scratch folder, and its files move in if it succeeds."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat

from laprl.build.devices import cores
from laprl.launch.notebooks import NotebookError, run_notebook
from laprl.report.folder import WRITTEN, ReportFolder
from laprl.settings.errors import UserError
from laprl.studies import project
from laprl.studies.params import Report

NOTEBOOKS = {part: f"report_{part}" for part in ("atari", "grid", "pixels")} | {"theory": "theory"}


def report_scores(scores: Path | list[Path], out: Path, options: Report) -> None:
    """Check the scores files, then draw their report into `out`."""
    from laprl.report.scores import read_scores

    files = scores if isinstance(scores, list) else [scores]
    read_scores(files, Path(options.references) if options.references else None)
    _draw("atari", out, None, _options(options) | {"scores": [_short(path) for path in files]})


def report_study(folder: Path, out: Path, options: Report, parts: list[str]) -> None:
    """Draw these parts of the report on the study in `folder` into `out`, side by side."""
    from laprl.report.studies import read_about

    if parts != ["theory"]:
        read_about(folder)

    def draw(part: str) -> None:
        job = _options(options) if part == "atari" else {}
        _draw(part, out, folder, job | {"study": _short(folder)})

    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(draw, parts))


def _options(options: Report) -> dict[str, Any]:
    references = options.references and _short(Path(options.references))
    return options.model_dump() | {"references": references}


def _draw(part: str, out: Path, study: Path | None, job: dict[str, Any]) -> None:
    target = ReportFolder(out, part, study)
    name = f"{NOTEBOOKS[part]}.executed.ipynb"
    failed = out / f"failed.{name}"
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="laprl-") as folder:
        scratch, source = Path(folder), project.notebook(NOTEBOOKS[part])
        try:
            run_notebook(source, scratch / name, job | {"out": folder})
        except NotebookError as error:
            with suppress(OSError):
                failed.write_bytes((scratch / name).read_bytes())
            raise UserError(f"{source.stem} failed: {error} ({failed})") from None
        _strip_run_details(scratch / name, folder, _short(out))
        drawn = (path for path in scratch.rglob("*") if path.is_file() and path.name != WRITTEN)
        files = {path.relative_to(scratch).as_posix(): path.read_bytes() for path in drawn}
    target.write(files)
    target.keep_only(files)
    failed.unlink(missing_ok=True)


def _short(path: Path) -> str:
    """Write `path` relative to the working folder, which the kernel shares, if it is inside it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _strip_run_details(executed: Path, scratch: str, out: str) -> None:
    """Drop clock times, paths and random ids, so that a redraw changes only what differs."""
    text = executed.read_text("utf-8").replace(scratch, json.dumps(out)[1:-1])
    notebook = nbformat.reads(text, as_version=4)
    del notebook.metadata["papermill"]
    for number, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = f"cell-{number}", {"tags": cell.metadata.get("tags", [])}
    nbformat.write(notebook, executed)
