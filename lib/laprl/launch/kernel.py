"""The kernel that runs a notebook.

A signal to stop only asks the loop to checkpoint. Each module of the run's code is checked as it
is imported, so no edit can slip in between the launcher's check and the run.
"""

import json
import os
import signal
import sys
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from laprl.pipeline.identity import Code, CodeChangedError, examine
from laprl.study.own_code import use_working_folder

STOP_VARIABLE, CODE_VARIABLE = "LAPRL_STOP_FILE", "LAPRL_CODE"


class Guard(MetaPathFinder):
    def __init__(self, code: Code) -> None:
        self.modules = {
            file.removesuffix(".py").removesuffix("/__init__").replace("/", "."): (file, digest)
            for file, digest in code.items()
        }

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self.modules or not (spec := PathFinder.find_spec(name, path)):
            return None
        file, digest = self.modules[name]

        class Checked(SourceFileLoader):
            def get_code(self, fullname: str) -> CodeType:
                """From the very bytes that were checked, never from cached bytecode."""
                source = self.get_data(self.path)
                if examine(source, name, self.is_package(name))[0] != digest:
                    raise CodeChangedError([file])
                return self.source_to_code(source, self.path)

        spec.loader = Checked(name, spec.origin or "")
        return spec


if __name__ == "__main__":
    use_working_folder()
    sys.meta_path.insert(0, Guard(json.loads(os.environ.pop(CODE_VARIABLE, "{}"))))
    if stop := os.environ.pop(STOP_VARIABLE, None):
        # Slurm signals every process of a job, and by default these would kill the kernel at once.
        for number in (signal.SIGTERM, signal.SIGUSR2):
            signal.signal(number, lambda *_: Path(stop or "").touch())

    from ipykernel.kernelapp import launch_new_instance

    launch_new_instance()
