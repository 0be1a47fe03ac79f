"""Start kernels quickly, by forking them from one process that has already loaded PyTorch.

That process imports none of the code in a run's identity: every kernel reads that afresh.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import forkserver, get_context
from multiprocessing.context import ForkServerProcess
from threading import Lock
from typing import Any, TypeVar

from laprl.runs.job import WAITING

Result = TypeVar("Result")
LONGEST_TMPDIR = 60
"""A socket's path has about 100 characters at most."""
FOR_ALL = ["laprl.launch.warm", "ipykernel.kernelapp", "ipykernel.debugger", "ruamel.yaml"]
FOR_TRAINING = ["torch", "gymnasium", "ale_py.vector_env", "pydantic.main", "matplotlib.pyplot"]
FOR_TRAINING += ["scipy.sparse.linalg", "scipy.sparse.csgraph", "scipy.ndimage"]
ENVIRONMENT = {
    "PYTHONSAFEPATH": "1",
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    # NumPy's pool would spin against PyTorch's.
    "OPENBLAS_NUM_THREADS": "1",
    # Every kernel loads a debugger, which would otherwise warn about Python's frozen modules.
    "PYDEVD_DISABLE_FILE_VALIDATION": "1",
}
_starting = Lock()


class Forked(ForkServerProcess):
    """A forked process, with as much of `subprocess.Popen` as Jupyter uses."""

    stdin = stdout = stderr = None

    def poll(self) -> int | None:
        with _starting:
            return self.exitcode

    wait = poll  # Jupyter waits only for a process that it has seen end.

    def send_signal(self, number: int) -> None:
        if self.pid and self.poll() is None:
            os.kill(self.pid, number)


def fork(function: Callable[..., None], *arguments: Any) -> Forked:
    """Start a process that calls the function, and return without waiting for it."""
    with _starting:  # Starting one process reaps the others, which is not safe across threads.
        process = Forked(target=function, args=arguments)
        process.start()
    return process


def call(function: Callable[[], Result]) -> Result:
    """Call a function in a process that then ends, so that the launcher never holds a GPU."""
    warm_up(training=True)
    context, environment = get_context("forkserver"), dict(os.environ)
    with ProcessPoolExecutor(1, context, set_environment, (environment,)) as process:
        return process.submit(function).result()


def set_environment(variables: dict[str, str]) -> None:
    """Replace the variables that a fork inherits, which date from the start of its parent."""
    os.environ.clear()
    os.environ.update(variables)


def warm_up(training: bool) -> None:
    """Start the process to fork from, if it is not running."""
    # Optimisers load the compiler. It may look at a GPU, which a fork could then not use.
    compiler = [] if shutil.which("nvidia-smi") else ["torch._dynamo"]
    with _starting:
        before, scratch = dict(os.environ), tempfile.tempdir
        try:
            os.environ.update(WAITING | before | ENVIRONMENT)
            tempfile.tempdir = socket_folder()
            forkserver.set_forkserver_preload(FOR_ALL + training * (FOR_TRAINING + compiler))
            forkserver.ensure_running()
        finally:
            tempfile.tempdir = scratch
            for name in {*WAITING, *ENVIRONMENT} - before.keys():
                del os.environ[name]
            os.environ.update(before)


def socket_folder() -> str:
    """Choose a temporary folder whose path is short enough for sockets."""
    folder = tempfile.gettempdir()
    return folder if len(os.fsencode(folder)) <= LONGEST_TMPDIR else "/tmp"
