"""The last resort for a hang in C code: a script that kills its parent once that falls silent.

C code cannot be made to raise, and may hold the GIL, so nothing inside the process can end it.
Standard input brings the parent's heartbeats and, from `signal.set_wakeup_fd`, its signals.
"""

import os
import select
import signal
import sys
import time
from contextlib import suppress

HEARTBEAT = b"\0"
TIMES_THE_LONGEST_CALL = 3
_TICKS_OF_GRACE = 10  # for the parent to end the call itself
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


def _stand_guard(parent: int, time_limit: float, patience: float, tick: float) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    deadline = time.monotonic() + time_limit
    silence = 0.0  # counted in ticks, so that time spent suspended is left out
    while silence < patience or time.monotonic() < deadline + _TICKS_OF_GRACE * tick:
        if not select.select([0], [], [], tick)[0]:
            silence += tick
            continue
        heard = os.read(0, 4096)
        if not heard:
            return
        if _STOP_SIGNALS.intersection(heard):
            deadline = min(deadline, time.monotonic())
        if HEARTBEAT in heard:
            patience, silence = max(patience, TIMES_THE_LONGEST_CALL * silence), 0.0
    with suppress(OSError):
        message = "genegate: killed, as a call in compiled code hangs; whatever was saved is kept\n"
        os.write(2, message.encode())
    if os.getppid() == parent:
        os.kill(parent, signal.SIGKILL)


if __name__ == "__main__":
    _stand_guard(int(sys.argv[1]), *map(float, sys.argv[2:]))
