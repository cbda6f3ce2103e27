"""Stops a command under test from reaching any address but loopback, whatever a library makes of its name."""

import os
import sys

LOOPBACK = (None, "127.0.0.1", "localhost", "::1")


def refuse(event, args):
    if event == "socket.getaddrinfo":
        host = args[0].decode() if isinstance(args[0], bytes) else args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in LOOPBACK and not os.environ.get("DPG_TEST_ANY_ADDRESS"):
        raise OSError(f"the tests refuse the address {host}")


sys.addaudithook(refuse)
