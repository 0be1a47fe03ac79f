"""Save a report's figures, tables and notes, and show them in its notebook."""

import io
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn.objects as so
from IPython.display import HTML, Image, Markdown, display
from matplotlib.figure import Figure

from laprl.report import tables
from laprl.report.folder import ReportFolder
from laprl.text import markdown_text


class Output:
    """Writes one part of a report under `out`; see `ReportFolder` for the arguments.

    What an earlier report of other results left there is deleted, so that the two never mix.
    """

    def __init__(self, out: str | Path, part: str, study: Path | None = None) -> None:
        self.folder = ReportFolder(out, part, study)
        self.folder.keep_only(self.folder.files if self.folder.continues else ())

    def figure(self, plot: so.Plot | Figure, name: str, caption: str) -> None:
        """Save a seaborn plot or a matplotlib figure as PNG and PDF, with its caption, and show it.

        The size, theme and key are the plot's own. The same plot always gives the same bytes.
        """
        figure = _drawn(plot) if isinstance(plot, so.Plot) else plot
        png, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png", dpi=150, metadata={"Software": None})
        figure.set_layout_engine("none")
        unsigned = dict.fromkeys(["Creator", "Producer", "CreationDate"])
        figure.savefig(pdf, format="pdf", metadata=unsigned)
        plt.close(figure)
        self._write("figures", name, png=png.getvalue(), pdf=pdf.getvalue(), txt=caption + "\n")
        width = round(110 * figure.get_figwidth())
        display(Image(png.getvalue(), width=width), Markdown(markdown_text(caption)))

    def table(
        self, frame: pd.DataFrame, name: str, caption: str, shown: pd.DataFrame | None = None
    ) -> HTML:
        """Save a table as CSV, Markdown and LaTeX, and return it for a notebook to display.

        `shown`, if given, replaces `frame` in the formats that people read.
        """
        shown = frame if shown is None else shown
        markdown, latex = tables.as_markdown(shown, caption), tables.as_latex(shown, caption)
        self._write("tables", name, csv=tables.as_csv(frame), md=markdown, tex=latex)
        no_maths = "tex2jax_ignore mathjax_ignore"
        html = tables.rounded(shown).to_html(index=False, border=0, classes=no_maths)
        return HTML(f'<div style="overflow-x: auto; white-space: nowrap">{html}</div>')

    def notes(self, notes: list[str]) -> None:
        """Save the sentences as notes.md, and print the first of them."""
        notes = list(dict.fromkeys(notes)) or ["Nothing is missing or left out."]
        text = "".join(f"- {markdown_text(note)}\n" for note in notes)
        self._write("tables", "notes", md=f"# Notes on this report\n\n{text}")
        print(*notes[:12], *["…"] * (len(notes) > 12), sep="\n")

    def file(self, name: str, content: str | pd.DataFrame) -> None:
        """Save text, or a frame as CSV, directly under `out`."""
        text = content if isinstance(content, str) else tables.as_csv(content)
        self.folder.write({name: text.encode()})

    def _write(self, kind: str, name: str, **by_suffix: str | bytes) -> None:
        stem = f"{kind}/{self.folder.part}/{name.replace('/', '-')}"
        files = {f"{stem}.{suffix}": data for suffix, data in by_suffix.items()}
        self.folder.write({k: v.encode() if isinstance(v, str) else v for k, v in files.items()})


def _drawn(plot: so.Plot) -> Figure:
    """Draw a plot, and make room for its key, which seaborn would put beyond the figure's edge."""
    plot.plot(pyplot=True)
    figure = plt.gcf()
    for axis in figure.axes:  # A title of two facets is too wide for one line.
        axis.title.set_text(axis.get_title().replace(" | ", "\n").strip())
    engine: Any = figure.get_layout_engine()
    for key in figure.legends:
        key.set_bbox_to_anchor((1, 0.5))
        if engine and (panels := engine.get().get("rect")):
            left, bottom, right, top = panels
            room = 0.98 - key.get_window_extent().width / figure.bbox.width
            engine.set(rect=(left, bottom, right * room, top))
    return figure
