"""On PYTHONPATH, this refuses and logs each Python socket call that aims beyond loopback."""

import os
import sys

LOOPBACK = (None, "", "localhost", "127.0.0.1", "::1")


def refuse(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in LOOPBACK:
        with open(os.environ["REFUSED_ADDRESSES"], "a") as log:  # noqa: PTH123
            print(host, file=log)
        raise ConnectionRefusedError(f"the tests may not reach {host}")


sys.addaudithook(refuse)
