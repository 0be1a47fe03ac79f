"""Run a notebook with papermill, in a kernel of this very Python."""

import logging
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from laprl.study.errors import one_line

LONGEST_TMPDIR = 70
"""A socket's path has about 100 characters at most."""
# Without these, glibc returns each large temporary to the system and faults it in again.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}


class NotebookError(Exception):
    """A cell raised an exception called `name`, or the kernel died."""

    def __init__(self, name: str, message: str) -> None:
        ours = name in ("UserError", "CodeChangedError")
        super().__init__(one_line(message if ours else f"{name}: {message}"))
        self.name = name


def run_notebook(
    source: Path, executed: Path, job: Mapping[str, Any], environment: Mapping[str, str]
) -> None:
    """Execute `source` with the one parameter `job`, and save it as `executed`."""
    command = [sys.executable, "-P", "-m", "laprl.launch.kernel", "-f", "{connection_file}"]
    variables = {
        **ALLOCATOR,
        **environment,
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    }
    spec = KernelSpec(
        argv=[*command, "--HistoryManager.enabled=False", "--log-level=ERROR"],
        env={name: value.replace("$", "$$") for name, value in variables.items()},
        language="python",
    )

    class OwnSpec(KernelSpecManager):
        """A stale kernelspec of the user's must not win over the active environment."""

        def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
            return spec

    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    parent = None if len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TMPDIR else "/tmp"
    with tempfile.TemporaryDirectory(prefix="laprl-", dir=parent) as sockets:

        class Manager(AsyncKernelManager):
            """Parallel kernels race for TCP ports, so each has socket files of its own."""

            def __init__(self, **options: Any) -> None:
                place = {
                    "transport": "ipc",
                    "ip": f"{sockets}/k",
                    "connection_file": f"{sockets}/c",
                }
                super().__init__(**options, **place, kernel_spec_manager=OwnSpec())

        try:
            papermill.execute_notebook(
                _literal(source),
                _literal(executed),
                {"job": dict(job)},
                kernel_name="python3",
                kernel_manager_class=Manager,
                shutdown_kernel="immediate",
                start_timeout=300,
                progress_bar=False,
                request_save_on_cell_execute=False,
                autosave_cell_every=0,
            )
        except papermill.PapermillExecutionError as error:
            raise NotebookError(error.ename, error.evalue) from None
        except DeadKernelError:
            raise NotebookError(
                "DeadKernelError", "the kernel was killed; out of memory?"
            ) from None


def thread_variables(threads: int) -> dict[str, str]:
    """PyTorch gets `threads`. NumPy gets one, or its pool would spin against PyTorch's.

    A thread that spins while it waits starves the one it waits for, as soon as any other process
    wants a core.
    """
    return {
        "OMP_NUM_THREADS": str(threads),
        "MKL_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": "1",
        "OMP_WAIT_POLICY": os.environ.get("OMP_WAIT_POLICY", "PASSIVE"),
    }


def _literal(path: Path) -> str:
    """papermill takes a path for a template."""
    return str(path.absolute()).replace("{", "{{").replace("}", "}}")
