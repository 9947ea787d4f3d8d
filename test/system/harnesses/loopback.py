"""Imported first, so that a framework which ignores its switches still reaches nothing beyond this machine."""

import sys


def _refuse(event, args):
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1", "localhost", "::1"):
        raise OSError(f"a test may not reach {host}")


sys.addaudithook(_refuse)
