"""Run the report notebooks."""

from pathlib import Path
from typing import Any

import nbformat

from laprl.launch.notebooks import NotebookError, run_notebook, thread_variables
from laprl.pipeline import project
from laprl.pipeline.params import Report
from laprl.study.errors import UserError

NOTEBOOKS = {"atari": "report_atari", "grid": "report_grid", "theory": "theory"}


def report_scores(scores: Path, out: Path, options: Report, study: Path | None = None) -> None:
    """Check the scores file, then draw its report into `out`."""
    from laprl.report.scores import read_scores

    references = Path(options.references) if options.references else None
    if study is None:
        try:
            read_scores(scores, references)
        except ValueError as error:
            raise UserError(str(error)) from None
    paths = {"scores": scores, "references": references, "study": study}
    job = options.model_dump() | {name: path and _short(path) for name, path in paths.items()}
    _draw("atari", out, job)


def report_study(folder: Path, out: Path, options: Report, parts: list[str]) -> None:
    if parts != ["theory"] and not (folder / "study.json").exists():
        raise UserError(f"{folder} has no results; run `laprl study {folder.name}` first")
    for part in parts:
        if part == "atari":
            report_scores(folder / "scores.csv", out, options, folder)
        else:
            _draw(part, out, {"study": _short(folder)})


def _draw(part: str, out: Path, job: dict[str, Any]) -> None:
    name = NOTEBOOKS[part]
    out.mkdir(parents=True, exist_ok=True)
    executed = out / f"{name}.executed.ipynb"
    try:
        parameters = job | {"out": _short(out)}
        run_notebook(project.notebook(name), executed, parameters, thread_variables(1))
    except NotebookError as error:
        raise UserError(f"{name} failed: {error} ({executed})") from None
    _strip_run_details(executed)


def _short(path: Path) -> str:
    """Relative to the working folder, which the kernel shares, if it is inside it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _strip_run_details(executed: Path) -> None:
    """Drop clock times, paths and random ids, so that a redraw changes only what differs."""
    notebook = nbformat.read(executed, as_version=4)
    del notebook.metadata["papermill"]
    for number, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = f"cell-{number}", {"tags": cell.metadata.get("tags", [])}
    nbformat.write(notebook, executed)
