"""Run the report notebooks. One draws in a scratch folder, and its files move in if it succeeds."""

import json
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat

from laprl.launch.notebooks import NotebookError, run_notebook
from laprl.runs import store
from laprl.settings.errors import UserError
from laprl.studies import project
from laprl.studies.params import Report

NOTEBOOKS = {part: f"report_{part}" for part in ("atari", "grid", "pixels")} | {"theory": "theory"}
WRITTEN = ".written.json"
"""Among a report's tables: the list of its files, which are all that the next one may replace."""
UNLISTED = re.compile(
    r"aggregate\.csv|headline_\w+\.json|\w+\.executed\.ipynb|(tables|figures)/\w+/("
    r"notes|(published_)?(table1|aggregates)|improvement|(raw_)?scores|shapley|bridge|differences"
    r"|learning_curves|diagnostics|figure(1_(aggregates|profiles|two_policies)|2_fixed|3_online"
    r"|[28]_shapley(_absolute)?|4_maps|5_ablations|6_rewards"
    r"|_(others|drift|rho_min|grad_norm|error_against_drift))"
    r"|alpha|algorithm|norms|equilibria|stability|ergodic_bound|counter_example|bounds"
    r")\.(csv|md|tex|png)"
)
"""What reports wrote before they kept that list."""


def report_scores(
    scores: Path | list[Path], out: Path, options: Report, study: Path | None = None
) -> None:
    """Check the scores files, then draw their report into `out`."""
    from laprl.report.scores import read_references, read_scores

    references = Path(options.references) if options.references else None
    try:
        read_references(references) if study else read_scores(scores, references)
    except ValueError as error:
        raise UserError(str(error)) from None
    files = [_short(path) for path in (scores if isinstance(scores, list) else [scores])]
    job = options.model_dump() | {"scores": files if files[1:] else files[0]}
    job |= {"references": references and _short(references), "study": study and _short(study)}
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
        _move_in(scratch, out, part)
    failed.unlink(missing_ok=True)


def _move_in(scratch: Path, out: Path, part: str) -> None:
    new = sorted(str(path.relative_to(scratch)) for path in scratch.rglob("*") if path.is_file())
    listing = out / "tables" / part / WRITTEN
    if listing.exists():
        old = store.read_record(listing)["files"]
    else:
        earlier = [str(path.relative_to(out)) for path in out.glob(f"*/{part}/*")]
        ours = listing.parent.is_dir() or (out / f"{NOTEBOOKS[part]}.executed.ipynb").exists()
        old = list(filter(UNLISTED.fullmatch, [*earlier, *new])) if ours else []
    files: dict[Path, bytes | str] = {out / name: (scratch / name).read_bytes() for name in new}
    for name in set(new) - set(old):
        if (out / name).exists() and (out / name).read_bytes() != files[out / name]:
            raise UserError(f"{out / name} is from no report; move it, or choose another --out")
    for folder in {out / "figures" / part, listing.parent, *(path.parent for path in files)}:
        folder.mkdir(parents=True, exist_ok=True)
    store.write_together({listing: store.record_text({"files": new}), **files})
    for path in (out / name for name in set(old) - set(new)):
        if path.parent.resolve().is_relative_to(out.resolve()):
            path.unlink(missing_ok=True)


def _short(path: Path) -> str:
    """Relative to the working folder, which the kernel shares, if it is inside it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _strip_run_details(executed: Path, scratch: str, out: str) -> None:
    """Drop clock times, paths and random ids, so that a redraw changes only what differs."""
    text = executed.read_text("utf-8").replace(scratch, json.dumps(out)[1:-1])
    notebook = nbformat.reads(text, as_version=4)
    del notebook.metadata["papermill"]
    for number, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = f"cell-{number}", {"tags": cell.metadata.get("tags", [])}
    nbformat.write(notebook, executed)
