"""Run a notebook with papermill, in a kernel of this very Python."""

import logging
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning import LocalProvisioner
from nbclient.exceptions import DeadKernelError

from laprl.launch import forks, kernel
from laprl.runs.digests import read_notebook
from laprl.runs.job import WAITING
from laprl.settings.errors import one_line
from laprl.studies.jobs import require_launchable


class NotebookError(Exception):
    """A cell raised an exception called `name`, or the kernel died."""

    def __init__(self, name: str, message: str) -> None:
        if name == "MemoryError" or "can't allocate memory" in message:
            message = f"the run ran out of memory. {message}"
        super().__init__(
            one_line(message if name == "UserError" else f"{name}: {message}").rstrip(":")
        )
        self.name = name


def run_notebook(
    source: Path,
    executed: Path,
    job: Mapping[str, Any],
    environment: Mapping[str, str] | None = None,
    *,
    threads: int = 1,
    training: dict[str, Any] | None = None,
) -> None:
    """Execute `source` with the one parameter `job`, and save it as `executed`.

    Cells tagged `live` are for a reader at the keyboard, and are left out.
    A training run gives, as `training`, the very content of `source` that it has recorded.
    """
    content = training or read_notebook(source)
    require_launchable(source, content)
    forks.warm_up(training=training is not None)
    notebook = nbformat.from_dict(content)
    notebook.cells = [cell for cell in notebook.cells if "live" not in cell.metadata.tags]
    variables = {**WAITING, **os.environ, **forks.ENVIRONMENT, **(environment or {})}
    variables |= dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(threads))
    del variables["PYTHONSAFEPATH"]
    words = ["-f", "{connection_file}", "--HistoryManager.enabled=False", "--log-level=ERROR"]
    spec = KernelSpec(argv=words, language="python")

    class OwnSpec(KernelSpecManager):
        """A stale kernelspec of the user's must not win over the active environment."""

        def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
            return spec

    class Forking(LocalProvisioner):
        async def launch_kernel(self, cmd: list[str], **_: Any) -> Any:
            process: Any = forks.fork(kernel.serve, cmd, variables, threads, training is not None)
            self.process, self.pid, self.pgid = process, process.pid, process.pid
            return self.connection_info

    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory(prefix="laprl-", dir=forks.socket_folder()) as sockets:

        class Manager(AsyncKernelManager):
            """Parallel kernels race for TCP ports, so each has socket files of its own."""

            def __init__(self, **options: Any) -> None:
                place = {"ip": f"{sockets}/k", "connection_file": f"{sockets}/c"}
                super().__init__(**options, **place, transport="ipc", kernel_spec_manager=OwnSpec())
                self.provisioner = Forking(kernel_spec=spec, parent=self)

        try:
            papermill.execute_notebook(
                notebook,
                _literal(executed),
                {"job": dict(job)},
                kernel_name="python3",
                language="python",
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


def _literal(path: Path) -> str:
    """papermill takes a path for a template."""
    return str(path.absolute()).replace("{", "{{").replace("}", "}}")
