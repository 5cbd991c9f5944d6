"""Joins standard input and output to the Unix socket that its argument names. It is run with no site packages.

An ACP agent starts it as an MCP server, since that is the one transport which every such agent has.
"""

import os
import socket
import sys
import threading


def main(path: str) -> None:
    peer = socket.socket(socket.AF_UNIX)
    peer.connect(path)

    def send() -> None:
        try:
            while data := os.read(0, 1 << 16):
                peer.sendall(data)
        finally:
            os._exit(0)

    threading.Thread(target=send, daemon=True).start()
    while data := peer.recv(1 << 16):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
