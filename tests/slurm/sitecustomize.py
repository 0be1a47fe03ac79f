"""With this folder on its PYTHONPATH, a job's Python takes Slurm's pretend GPU for a CUDA one."""

import os
import sys
from pathlib import Path

if "multiprocessing.forkserver" in sys.orig_argv[-1]:  # Every kernel is forked from this process.
    sys.path.append(str(Path(__file__).parents[1]))
    import pretend_cuda

    pretend_cuda.install().__enter__()
    Path("cores").write_text(str(len(os.sched_getaffinity(0))))
