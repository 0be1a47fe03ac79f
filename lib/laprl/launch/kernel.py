"""The kernel that runs a notebook. A signal to stop only asks the loop to checkpoint."""

import os
import signal
from pathlib import Path

STOP_VARIABLE = "LAPRL_STOP_FILE"

if __name__ == "__main__":
    if stop := os.environ.pop(STOP_VARIABLE, None):
        # Slurm signals every process of a job, and by default these would kill the kernel at once.
        for number in (signal.SIGTERM, signal.SIGUSR2):
            signal.signal(number, lambda *_: Path(stop or "").touch())

    from ipykernel.kernelapp import launch_new_instance

    launch_new_instance()
