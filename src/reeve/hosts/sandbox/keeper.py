"""The process that the supervisor runs for one sandboxed command, outside the sandbox.

It starts the sandbox, passes interrupts in, and is the command's proxy, so none of that depends on the driver.
It is started as `python -EsS keeper.py`, and can import only the standard library and its neighbour.
"""

import _socket
import _thread
import marshal
import os
import signal
import sys

TYPE_CHECKING = False  # `typing` alone would add a third to the start-up


def keep(argv: list[str], env: dict[str, str], script: bytes, socket: str, allowlist: list[str], refusals: str) -> int:
    listener = _socket.socket(_socket.AF_UNIX)
    os.chdir(os.path.dirname(socket))  # a socket's name is limited to about 100 bytes
    listener.bind(os.path.basename(socket))
    listener.listen(128)
    os.chdir("/")
    stdin, feed = os.pipe()
    # In a group of its own, or an interrupt would end the sandbox before the command could tidy up.
    child = os.posix_spawn(
        argv[0],
        argv,
        env,
        file_actions=[(os.POSIX_SPAWN_DUP2, stdin, 0)],
        setpgroup=0,
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
    )
    os.close(stdin)
    send(feed, script)
    signal.signal(signal.SIGINT, lambda *_: send(feed, b"\n"))
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # so that the wait below gets it, not the proxy
    _thread.start_new_thread(serve, (listener, allowlist, refusals))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if os.path.exists(socket):
        os.unlink(socket)
    return code if code >= 0 else 128 - code


def send(pipe: int, data: bytes) -> None:
    try:
        while data:
            data = data[os.write(pipe, data) :]
    except BrokenPipeError:
        return  # the sandbox has ended, and says why itself


def serve(listener: _socket.socket, allowlist: list[str], refusals: str) -> None:
    import select

    select.select([listener], [], [])  # most commands never connect, and are spared the import
    if TYPE_CHECKING:
        from reeve.hosts.sandbox.proxy import Proxy
    else:
        from proxy import Proxy
    Proxy(allowlist, refusals).serve(listener.detach())


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        os._exit(keep(*marshal.loads(sys.stdin.buffer.read())))
    except OSError as error:
        print(f"The sandbox could not start: {error}", file=sys.stderr)
        sys.exit(125)
