"""Modules that have moved keep their old import paths."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "laprl.study.collect": "laprl.pipeline.tables",
    "laprl.study.cost": "laprl.pipeline.cost",
    "laprl.study.fingerprint": "laprl.pipeline.identity",
    "laprl.study.params": "laprl.pipeline.params",
    "laprl.study.plan": "laprl.pipeline.plan",
    "laprl.study.project": "laprl.pipeline.project",
    "laprl.study.execute": "laprl.launch.execute",
    "laprl.study.interrupts": "laprl.launch.interrupts",
    "laprl.study.kernel": "laprl.launch.kernel",
    "laprl.study.launch": "laprl.launch.runs",
    "laprl.study.notebooks": "laprl.launch.notebooks",
    "laprl.study.pool": "laprl.launch.pool",
    "laprl.study.progress": "laprl.launch.progress",
    "laprl.study.reports": "laprl.launch.reports",
    "laprl.study.slurm": "laprl.launch.slurm",
    "laprl.report.grid_tables": "laprl.report.summaries",
    "laprl.report.atari_figures": "laprl.legacy.atari_figures",
    "laprl.report.atari_tables": "laprl.legacy.atari_tables",
    "laprl.report.bridge": "laprl.legacy.bridge",
    "laprl.report.grid_figures": "laprl.legacy.grid_figures",
    "laprl.report.run_figures": "laprl.legacy.run_figures",
    "laprl.report.theory_figures": "laprl.legacy.theory_figures",
}


class OldPaths(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
