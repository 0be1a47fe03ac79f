"""Prepare the process that kernels are forked from. It imports this module before any other."""

import gc
import signal

gc.disable()  # The imports that follow make no garbage, and would be searched for it many times.
for number in (signal.SIGTERM, signal.SIGUSR2):  # It ends when its launcher and kernels have.
    signal.signal(number, signal.SIG_IGN)
