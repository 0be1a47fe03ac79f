"""Let a report replace its own files in a folder, and no others."""

from collections.abc import Collection, Mapping
from pathlib import Path

from laprl.runs import store
from laprl.settings.errors import UserError

SCRATCH = "runs/report"
"""The notebooks' default folder, where a report of any study replaces that of any other."""
WRITTEN = ".written.json"
"""Among a report's tables: the study that it shows, and the list of its files."""


class ReportFolder:
    """The files in `out` of one part of a report: atari, grid, pixels or theory.

    `study` is the folder of the study that the report shows, or None for scores files. A folder
    that holds another study, or this part of another study's report, is refused.
    """

    def __init__(self, out: str | Path, part: str, study: Path | None = None) -> None:
        self.out, self.part = Path(out), part
        self.listing = self.out / "tables" / part / WRITTEN
        record = store.read_record(self.listing) if self.listing.exists() else {}
        self.files = set(record.get("files", []))
        # An earlier release kept no list. Its files are replaced by name, and none is deleted.
        self._unlisted = not record and self.listing.parent.is_dir()

        self.study = study.resolve().name if study and part != "theory" else None
        owner = record.get("study")
        if part != "theory" and (self.out / "study.json").exists():
            owner = self.out.resolve().name
            self.continues = study is not None and study.resolve() == self.out.resolve()
        else:
            self.continues = owner is not None and owner == self.study
        if owner and not self.continues and self.out.resolve() != Path(SCRATCH).resolve():
            raise UserError(
                f"{self.out} holds the results of the study {owner}, and this report is of "
                f"{study or 'other scores'}; choose another folder for `out`"
            )

    def write(self, files: Mapping[str, bytes]) -> None:
        """Write all these files or none, by their paths within the folder, and list them."""
        paths = {self.out / name: data for name, data in files.items()}
        for name in files.keys() - self.files:
            path = self.out / name
            if not self._unlisted and path.exists() and path.read_bytes() != files[name]:
                raise UserError(f"{path} is from no report; move it, or choose another `out`")
        figures = self.out / "figures" / self.part  # The pipeline expects it, even if it is empty.
        for folder in {figures, self.listing.parent, *(path.parent for path in paths)}:
            folder.mkdir(parents=True, exist_ok=True)
        self.files |= files.keys()
        record = store.record_text({"study": self.study, "files": sorted(self.files)})
        store.write_together({self.listing: record, **paths})

    def keep_only(self, names: Collection[str]) -> None:
        """Delete the other files that earlier reports listed."""
        for path in (self.out / name for name in self.files.difference(names)):
            if path.parent.resolve().is_relative_to(self.out.resolve()):
                path.unlink(missing_ok=True)
        self.files.intersection_update(names)
        self.write({})
