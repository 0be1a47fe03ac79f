"""The kernel that runs a notebook. A signal to stop only asks its loop to save and stop."""

import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Mapping
from threading import Thread

from laprl.runs import sources, stopping
from laprl.runs.job import LAUNCHED
from laprl.settings.plugins import use_working_folder

SAVING_SECONDS = 100
"""How long a kernel whose launcher has gone may take to finish its round and save it."""


def serve(words: list[str], environment: Mapping[str, str], threads: int, training: bool) -> None:
    """Become a kernel, in a process that has just been forked."""
    os.setsid()  # Ctrl-C is for the launcher.
    os.environ.clear()
    os.environ.update({**environment, LAUNCHED: "1"})
    gc.freeze()
    gc.enable()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
    use_working_folder()
    # Slurm signals every process of a job, and by default these would kill the kernel at once.
    for number in (signal.SIGTERM, signal.SIGUSR2):
        signal.signal(number, (lambda *_: stopping.requested.set()) if training else signal.SIG_DFL)
    Thread(target=_end_with, args=[multiprocessing.parent_process()], daemon=True).start()
    multiprocessing.set_start_method(None, force=True)  # As in any other Python.

    from ipykernel.kernelapp import IPKernelApp

    app = IPKernelApp.instance()
    app.initialize([*words, f"--IPKernelApp.parent_handle={os.getppid()}"])
    if training:
        sources.recorder.start()
    app.start()


def _end_with(launcher: multiprocessing.process.BaseProcess) -> None:
    launcher.join()
    stopping.exit_once_saved(SAVING_SECONDS)
