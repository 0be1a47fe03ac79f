"""The kernel that runs a notebook.

A signal to stop only asks the loop to checkpoint. Each module of the run's code is checked as it
is imported, so no edit can slip in between the launcher's check and the run.
"""

import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Mapping
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from threading import Thread
from types import CodeType
from typing import Any

from laprl.runs.job import LAUNCHED
from laprl.settings.own_code import use_working_folder
from laprl.studies.identity import Code, CodeChangedError, examine


class Guard(MetaPathFinder):
    def __init__(self, code: Code, known: Mapping[bytes, str]) -> None:
        self.known = known
        self.modules = {
            file.removesuffix(".py").removesuffix("/__init__").replace("/", "."): (file, digest)
            for file, digest in code.items()
        }

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self.modules or not (spec := PathFinder.find_spec(name, path)):
            return None
        (file, digest), known = self.modules[name], self.known

        class Checked(SourceFileLoader):
            def get_code(self, fullname: str) -> CodeType:
                """From the very bytes that were checked, never from cached bytecode."""
                source = self.get_data(self.path)
                if known.get(source) != digest != examine(source, name, self.is_package(name))[0]:
                    raise CodeChangedError([file])
                return self.source_to_code(source, self.path)

        spec.loader = Checked(name, spec.origin or "")
        return spec


def serve(
    words: list[str],
    environment: Mapping[str, str],
    threads: int,
    code: Code,
    known: Mapping[bytes, str],
    stop: Path | None,
) -> None:
    """Become a kernel, in a process that has just been forked.

    `known` has the digests of the sources that the launcher has read, which saves parsing them.
    """
    os.setsid()  # Ctrl-C is for the launcher.
    os.environ.clear()
    os.environ.update({**environment, LAUNCHED: "1"})
    gc.freeze()
    gc.enable()
    if numpy := sys.modules.get("numpy"):  # Or every kernel would draw the same numbers.
        numpy.random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
        torch.set_num_threads(threads)
    use_working_folder()
    sys.meta_path.insert(0, Guard(code, known))
    # Slurm signals every process of a job, and by default these would kill the kernel at once.
    for number in (signal.SIGTERM, signal.SIGUSR2):
        signal.signal(number, (lambda *_: stop.touch()) if stop else signal.SIG_DFL)
    Thread(target=_end_with, args=[multiprocessing.parent_process()], daemon=True).start()
    multiprocessing.set_start_method(None, force=True)  # As in any other Python.

    from ipykernel.kernelapp import launch_new_instance

    launch_new_instance([*words, f"--IPKernelApp.parent_handle={os.getppid()}"])


def _end_with(launcher: multiprocessing.process.BaseProcess) -> None:
    launcher.join()
    os._exit(1)
