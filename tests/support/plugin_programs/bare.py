"""A plugin that shares no code with Reeve, and needs so little of Python that it runs in the test image.

A prompt that names one of `FAULTS` makes it misbehave. Otherwise it does what the scripted model says.
"""

import _socket
import _thread
import os
import sys
import time

import steps

answers = []


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag, value):
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    data = value if isinstance(value, bytes) else value.encode()
    return varint(tag << 3 | 2) + varint(len(data)) + data


def fields(data):
    found, rest = {}, iter(data)

    def number(byte):
        return byte if byte < 128 else byte & 127 | number(next(rest)) << 7

    for key in rest:
        value = None if key & 7 == 5 else number(next(rest))
        found[key >> 3] = bytes(next(rest) for _ in range(4 if value is None else value)) if key & 7 else value
    return found


def event(tag, details):
    message = field(1, "s1") + field(tag, details)
    return b"\0" + len(message).to_bytes(4, "big") + message


def request(command, timeout=0):
    details = '{"command": "' + "".join(f"\\u{ord(it):04x}" for it in command) + '"}'
    return event(14, field(1, "op") + field(2, 1) + field(4, details) + field(6, timeout))


def wait(condition, subject):
    while not condition(subject):
        time.sleep(0.01)


def answer():
    wait(bool, answers)
    return answers.pop()


def run(command, cwd):
    reading, writing = os.pipe()
    redirections = [(os.POSIX_SPAWN_DUP2, writing, 1), (os.POSIX_SPAWN_DUP2, writing, 2)]
    child = os.posix_spawnp("bash", ["bash", "-c", f'cd "$0"; {command}', cwd], os.environ, file_actions=redirections)
    os.close(writing)
    with open(reading, "rb") as output:
        return output.read().decode(), os.waitpid(child, 0)[1]


def scripted(prompt, cwd):
    heard = prompt
    while True:
        wait(os.path.exists, path := steps.ask(cwd, heard))
        text, command = steps.take(path)
        yield event(10, field(1, text))
        if not command:
            break
        yield request(command)
        if (given := answer()).get(3):
            heard, status = run(command, cwd)
            yield event(11, field(1, command) + field(2, 4 if status else 3) + field(4, heard))
        else:
            heard = given[4].decode()
    yield DONE


def dying(first, cwd):
    yield first
    wait(os.path.exists, f"{cwd}/die")
    print("I am out of sheep", file=sys.stderr, flush=True)
    os._exit(3)


def expiring(cwd):
    yield request("systemctl restart app", timeout=1)
    yield event(10, field(1, answer()[4])) + DONE


DONE = event(17, field(4, 1))
FAULTS = {
    "die": lambda cwd: dying(event(10, field(1, "Counting")), cwd),
    "die asking": lambda cwd: dying(request("systemctl restart app"), cwd),
    "hang": lambda cwd: iter(lambda: time.sleep(100), 1),
    "expire": expiring,
    "give up asking": lambda cwd: [request("systemctl restart app"), event(17, field(2, "Never mind.") + field(4, 1))],
    "flood text": lambda cwd: iter(lambda: event(10, field(1, "baa " * 100_000)), None),
    "flood status": lambda cwd: iter(lambda: event(15, field(1, "busy")) * 100, None),
    "flood requests": lambda cwd: iter(lambda: request("systemctl restart app"), None),
    "huge": lambda cwd: [b"\0\x7f\xff\xff\xff"],
    "garbage": lambda cwd: [b"\0\0\0\0\4\xff\xff\xff\xff"],
    "stop short": lambda cwd: [event(10, field(1, "Counting")), b"\2\0\0\0\2{}"],
    "fatal": lambda cwd: [event(16, field(1, "No \x1b[2J sheep") + field(2, "from_the_future") + field(3, 1))],
    "report": lambda cwd: [
        event(10, field(1, "Hmm.") + field(2, 1)),
        event(11, field(1, "make") + field(2, 2)) + event(11, field(1, "make") + field(2, 3) + field(3, 2)),
        event(12, field(1, "a.conf") + field(2, 2) + field(3, 2))
        + event(12, field(1, "b") + field(2, 9) + field(3, 3)),
        event(13, field(2, "search") + field(3, "{}") + field(4, "[]") + field(5, 1)) + event(31, b""),
        event(17, field(2, "Summed up.") + field(3, field(1, 7) + field(2, 3)) + field(4, 1)),
    ],
}


def handle(connection):
    with open(connection, "rb") as incoming:
        head = b"".join(iter(incoming.readline, b"\r\n")).lower()
        method, length = head.split()[1].rpartition(b"/")[2], head.partition(b"content-length:")[2].split()[:1]
        body = incoming.read(int(length[0]) if length else 0)
        start = b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: application/"
        if method != b"execute":
            answers.extend([fields(body)] if method == b"approve" else [])
            print(method.decode(), file=sys.stderr, flush=True)
            os.write(connection, start + b"proto\r\n\r\n" + (field(1, "bare") if method == b"getinfo" else field(1, 1)))
            return
        os.write(connection, start + b"connect+proto\r\n\r\n")
        prompt, cwd = (fields(body[5:])[tag].decode() for tag in (1, 3))
        try:
            for data in FAULTS[prompt](cwd) if prompt in FAULTS else scripted(prompt, cwd):
                while data:
                    data = data[os.write(connection, data) :]
        except ConnectionError:
            return


listener = _socket.socket(_socket.AF_UNIX)
listener.bind(sys.argv[2])
listener.listen(16)
try:
    while True:
        _thread.start_new_thread(handle, (listener._accept()[0],))
except KeyboardInterrupt:
    os._exit(0)
