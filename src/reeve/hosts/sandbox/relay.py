"""Runs inside the sandbox, and passes what reaches a loopback port on to the proxy's Unix socket.

An image's own Python gets this as text, before every command. So it needs nothing but Python 3, and uses
the bare modules, which load in a fraction of the time.
"""

import _socket
import _thread
import sys


def pump(source: _socket.socket, sink: _socket.socket) -> None:
    try:
        for data in iter(lambda: source.recv(1 << 16), b""):
            sink.sendall(data)
        sink.shutdown(_socket.SHUT_WR)
    except OSError:
        for end in (source, sink):
            try:
                end.shutdown(_socket.SHUT_RDWR)
            except OSError:
                continue


def relay(client: _socket.socket, path: str) -> None:
    proxy = _socket.socket(_socket.AF_UNIX)
    proxy.connect(path)
    _thread.start_new_thread(pump, (proxy, client))
    pump(client, proxy)


def serve(path: str) -> None:
    listener = _socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen(128)
    print(listener.getsockname()[1], flush=True)
    while True:
        client = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
        _thread.start_new_thread(relay, (client, path))


if __name__ == "__main__":
    serve(sys.argv[1])
