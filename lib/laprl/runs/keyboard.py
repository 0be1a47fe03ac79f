"""A notebook at the keyboard, where any cell can be edited and run again.

Training always starts from what the cells now say. It resumes only a run that they also began.
"""

import ast
import dis
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from itertools import count
from pathlib import Path
from types import CodeType, FunctionType
from typing import IO, Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from laprl.runs import job as jobs
from laprl.runs import store
from laprl.runs.locks import BusyError, lock
from laprl.settings.errors import UserError
from laprl.settings.kinds import RunSettings
from laprl.settings.stored import same_settings

Scope = Mapping[str, Any]
AGAIN = "run again from the cell under “{}”"
_untrained: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
_left: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
"""A digest of each object's parameters, as training left them."""


def rewind(job: Mapping[str, Any], settings: RunSettings, parts: Mapping[str, Any]) -> None:
    """Put each of the parts back as its cell made it."""
    if jobs.has_changed(job):
        raise UserError(f"job has changed: {AGAIN.format('Settings')}")
    for name, part in parts.items():
        if getattr(part, "built_for", settings) != settings:
            raise UserError(f"{name} is for other settings: {AGAIN.format('Environment')}")
        if part in _left and _left[part] != _parameters(part):
            raise UserError(f"{name} was changed after training: {AGAIN.format('Networks')}")
    for part in parts.values():
        if part in _left:
            part.load_state_dict(deepcopy(_untrained[part]))
            del _left[part]
        _untrained[part] = deepcopy(part.state_dict())


def leave(parts: Mapping[str, Any]) -> None:
    """Note how training left the parts."""
    for part in parts.values():
        _left[part] = _parameters(part)


def require_trained(parts: Mapping[str, Any], scope: Scope) -> None:
    for name, part in parts.items():
        if scope.get(name) is not part or _left.get(part) != _parameters(part):
            raise UserError(f"{name} is not what this run trained: {AGAIN.format('Train')}")


def identify(settings: RunSettings, scope: Scope) -> str:
    """A digest of the settings, the cell that is running, all that it uses, and the library."""
    source = scope.get("In", [""])[-1]
    names = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)]
    seen = {"job", "In", *(node.id for node in names if not isinstance(node.ctx, ast.Load))}
    hasher = hashlib.sha256(repr([settings.identity(), ast.dump(ast.parse(source))]).encode())

    def follow(wanted: Iterable[str]) -> None:
        for name in sorted(set(wanted) & set(scope) - seen):
            seen.add(name)
            add(scope[name])

    def add(value: Any) -> None:
        ours = getattr(value, "__module__", None) == scope.get("__name__")
        hasher.update(type(value).__name__.encode())
        if isinstance(value, FunctionType) and ours:
            add([value.__code__, value.__defaults__, value.__kwdefaults__])
        elif isinstance(value, CodeType):
            add([value.co_code, value.co_names, value.co_consts])
            follow(op.argval for op in dis.get_instructions(value) if op.opname == "LOAD_GLOBAL")
        elif isinstance(value, type) and ours:
            add([item for item in vars(value).values() if isinstance(item, FunctionType)])
        elif isinstance(value, nn.Module):
            add([repr(value), value.state_dict(), [type(module) for module in value.modules()]])
            public = ((k, v) for m in value.modules() for k, v in vars(m).items() if k[0] != "_")
            add([item for key, item in public if key not in ("training", "logged")])
        elif isinstance(value, torch.Tensor | np.ndarray):
            hasher.update(_bytes(value))
        elif isinstance(value, Mapping | list | tuple):
            for item in value.items() if isinstance(value, Mapping) else value:
                add(item)
        elif isinstance(value, str | bytes | int | float):
            hasher.update(repr(value).encode())

    follow([node.id for node in names] or [n for n in scope if callable(scope[n])])
    library = Path(__file__).parents[1]
    files = {
        p
        for part in ("agents", "envs", "laplacian", "study")
        for p in (library / part).glob("*.py")
    }
    loaded = (vars(module).get("__file__") or "" for module in list(sys.modules.values()) if module)
    own = (file for file in loaded if file.startswith(f"{Path.cwd()}{os.sep}"))
    files |= {Path(f) for f in own if not f.startswith((sys.prefix, str(library)))}
    add([path.read_bytes() for path in sorted(files) if path.is_file()])
    return hasher.hexdigest()[:12]


def claim(base: Path, identity: str, settings: RunSettings | None) -> tuple[Path, IO[str]]:
    """Among base, base-2, …: the unfinished run of this identity, or else a new folder.

    Given `settings`, an unfinished run that has them and no identity will do.
    """
    for number in count(1):
        folder = base if number == 1 else Path(f"{base}-{number}")
        usable = not any((folder / name).exists() for name in (store.CONFIG, *store.RESULT_FILES))
        with suppress(UserError, OSError, KeyError):
            config = store.read_record(folder / store.CONFIG)
            older = settings and "id" not in config and same_settings(config["settings"], settings)
            same = bool(older) or config["id"] == identity
            usable = same and not (folder / store.SUMMARY).exists()
        if usable:
            folder.mkdir(parents=True, exist_ok=True)
            with suppress(BusyError):
                return folder, lock(folder / store.WRITER, wait=0)
    raise AssertionError


def default_folder(settings: RunSettings) -> Path:
    words = [getattr(settings, name, None) for name in ("method", "agent", "env", "map")]
    label = " on ".join(filter(None, words)) + f" seed {getattr(settings, 'seed', 0)}"
    return Path("runs", re.sub(r"[^\w-]", "-", f"notebook {label}"))


def _parameters(part: Any) -> str:
    values = list(part.parameters()) if isinstance(part, nn.Module) else []
    shapes = [(name, v.shape) for name, v in part.state_dict().items() if torch.is_tensor(v)]
    return hashlib.sha256(b"".join([repr(shapes).encode(), *map(_bytes, values)])).hexdigest()


def _bytes(values: Any) -> bytes:
    return (values.detach().double().cpu().numpy() if torch.is_tensor(values) else values).tobytes()
