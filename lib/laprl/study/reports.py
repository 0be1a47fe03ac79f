"""Run the report notebooks."""

from pathlib import Path
from typing import Any

from laprl.study import project
from laprl.study.errors import UserError
from laprl.study.notebooks import NotebookError, run_notebook, thread_variables
from laprl.study.params import Report

NOTEBOOKS = {"atari": "report_atari", "grid": "report_grid", "theory": "theory"}


def report_scores(scores: Path, out: Path, options: Report, study: Path | None = None) -> None:
    """Check the scores file, then draw its report into `out`."""
    from laprl.report.scores import read_scores

    references = Path(options.references).absolute() if options.references else None
    if study is None:
        try:
            read_scores(scores, references)
        except ValueError as error:
            raise UserError(str(error)) from None
    paths = {"scores": scores.absolute(), "references": references, "study": study}
    job = options.model_dump() | {name: path and str(path) for name, path in paths.items()}
    _draw("atari", out, job)


def report_study(folder: Path, out: Path, options: Report, parts: list[str]) -> None:
    if parts != ["theory"] and not (folder / "study.json").exists():
        raise UserError(f"{folder} has no results; run `laprl study {folder.name}` first")
    for part in parts:
        if part == "atari":
            report_scores(folder / "scores.csv", out, options, folder)
        else:
            _draw(part, out, {"study": str(folder)})


def _draw(part: str, out: Path, job: dict[str, Any]) -> None:
    name = NOTEBOOKS[part]
    out.mkdir(parents=True, exist_ok=True)
    executed = out / f"{name}.executed.ipynb"
    try:
        parameters = job | {"out": str(out.absolute())}
        run_notebook(project.notebook(name), executed, parameters, thread_variables(1))
    except NotebookError as error:
        raise UserError(f"{name} failed: {error} ({executed})") from None
