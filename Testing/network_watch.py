"""Installed as `sitecustomize` by the `get_contacted_hosts` fixture."""

import os
import sys
from pathlib import Path


def log_connection(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        address = arguments[1]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        address = (*arguments, None)
    else:
        return
    if isinstance(address, tuple):
        with Path(os.environ["NETWORK_WATCH_LOG"]).open("a") as log:
            print(f"{address[0]}:{address[1]}", file=log)
        if address[0] != "127.0.0.1":
            raise OSError("blocked by the test")


sys.addaudithook(log_connection)
