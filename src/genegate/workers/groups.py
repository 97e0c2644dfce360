"""Ending whatever a worker has started, even once the worker or its parent is dead."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

# The shell's input closes when the parent dies. The pause gives the worker time to exit itself.
_KILL_THE_GROUP_AT_END_OF_INPUT = "trap '' HUP INT TERM; read _; sleep 1; kill -s KILL 0"


class ProcessGroup:
    """Led by a shell, which acts even while a worker is stuck in C code. Windows has no groups."""

    def __init__(self) -> None:
        self.id: int | None = None
        if sys.platform != "win32":
            self._leader = subprocess.Popen(
                _KILL_THE_GROUP_AT_END_OF_INPUT,
                shell=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=0,
            )
            self.id = self._leader.pid

    def kill(self) -> None:
        if self.id is not None:
            with suppress(ProcessLookupError, PermissionError):  # macOS, if only zombies are left
                os.killpg(self.id, signal.SIGKILL)
            self.id = None
            self._leader.communicate()
