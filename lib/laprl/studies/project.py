"""Where the notebooks and params.yaml are: in the working folder, or else in the package."""

import io
from pathlib import Path

from ruamel.yaml import YAML

from laprl.settings.errors import UserError

PACKAGE = Path(__file__).parents[1]
DVC_FILES = {
    ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
    ".dvc/config.local": "[core]\n    no_scm = true\n",
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
    ".dvcignore": "__pycache__/\n.ipynb_checkpoints/\n",
    "results/.gitignore": "/quick/\n/*/runs/\n/*/plan.json\n",
}


def template() -> Path:
    """The packaged copy. An editable install has none, and uses its checkout."""
    packaged = PACKAGE / "template"
    return packaged if packaged.is_dir() else PACKAGE.parents[1]


def notebook(name: str) -> Path:
    return _find(Path("notebooks", f"{name}.ipynb"))


def params_file() -> Path:
    return _find(Path("params.yaml"))


def results(study: str) -> Path:
    return Path("results", study).absolute()


def init(folder: Path) -> None:
    """Make a working copy. If it would change any file, nothing is written."""
    source = template()
    copied = [source / "params.yaml", *sorted((source / "notebooks").glob("*.ipynb"))]
    files = {folder / path.relative_to(source): path.read_bytes() for path in copied}
    files[folder / "dvc.yaml"] = _own_stages(source / "dvc.yaml")
    files |= {folder / name: text.encode() for name, text in DVC_FILES.items()}
    for path, content in files.items():
        differs = path.is_dir() or (path.is_file() and path.read_bytes() != content)
        if differs or (path.is_symlink() and not path.exists()):
            raise UserError(f"{path} exists already; nothing was written")
        if blocking := [parent for parent in path.parents if parent.is_file()]:
            raise UserError(f"{blocking[0]} is a file, not a folder; nothing was written")
    for path, content in files.items():
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def _own_stages(path: Path) -> bytes:
    """A working copy has no committed studies to redraw, and its library is the installed one."""
    yaml, text = YAML(typ="safe", pure=True), io.BytesIO()
    stages = yaml.load(path)["stages"]
    del stages["redraw"]
    for stage in stages.values():
        if "deps" in stage:
            stage["deps"] = [name for name in stage["deps"] if not name.startswith("lib/")]
    yaml.default_flow_style, yaml.representer.sort_base_mapping_type_on_output = False, False
    yaml.dump({"stages": stages}, text)
    return text.getvalue()


def _find(relative: Path) -> Path:
    return relative.absolute() if relative.is_file() else template() / relative
