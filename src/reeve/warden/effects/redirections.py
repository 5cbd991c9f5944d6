"""What a command's redirections read and write."""

import re

from msgspec import structs
from tree_sitter import Node

from reeve.core.placeholders import placeholders_in
from reeve.warden.effects.conventions import listed
from reeve.warden.effects.finding import Finding
from reeve.warden.effects.paths import holds_credentials, is_sink, resolve
from reeve.warden.effects.scanner import Scanner, Shell, Unreadable
from reeve.warden.effects.scope import Scope
from reeve.warden.effects.word import Stream, Word

REDIRECTS = frozenset({"file_redirect", "heredoc_redirect", "herestring_redirect"})
_OPERATOR = re.compile(rb"(\d*)(<<<|&>>|&>|>>|>\||[<>]&-|[<>]&|<>|[<>])")


class Redirections:
    def __init__(self, shell: Shell, scope: Scope, stdin: Stream) -> None:
        self._shell, self._scope = shell, scope
        self.stdin = stdin
        self.finding = Finding("read")
        self.truncates = False
        self.strays: list[Word] = []  # arguments that came after a redirection, which the tree counts as its own

    def add(self, node: Node) -> None:
        if node.type == "heredoc_redirect":
            self._heredoc(node)
            return
        operator = _OPERATOR.match(self._shell.source, node.start_byte, node.end_byte)
        if not operator:
            raise Unreadable(node.end_byte)
        scanner = Scanner(self._shell, self._scope, operator.end(), node.end_byte)
        if not operator[2].endswith(b"-"):
            self._apply(operator[1], operator[2], scanner.target())
        self.strays += scanner.words()

    def _apply(self, descriptor: bytes, operator: bytes, target: Word) -> None:
        is_input = operator[:1] == b"<" and descriptor in (b"", b"0")
        if operator == b"<<<":
            self._feed(target, is_input)
        elif operator.endswith(b"&") and re.fullmatch(r"\d+-?|-", target.text):
            self.stdin = Stream() if is_input else self.stdin
        elif target.text.startswith(("/dev/tcp/", "/dev/udp/")):
            self.finding.raise_to("opaque", f"opens a network connection to {target.text}")
        elif operator == b"<":
            self.finding.reads.append(target)
            if is_input:
                self.stdin = self._from_file(target)
        elif not is_sink(target.text) and target.text != "/dev/fd/63":
            self.finding.writes.append(target)
            self.finding.raise_to("change", "writes")
            self.truncates |= operator in (b">", b">|") and descriptor in (b"", b"1")
            if target.text in listed("disks"):
                self.finding.raise_to("destroy", "overwrites a disk")

    def _from_file(self, file: Word) -> Stream:
        if file.text in ("", "/dev/null"):
            return Stream()
        path = resolve(file.text, self._scope.place.cwd)
        return Stream(
            file=file.with_text(path),
            secrets=file.secrets,
            credentials=path if holds_credentials(path) else file.credentials,
        )

    def _feed(self, text: Word, is_input: bool) -> None:
        if is_input:
            self.stdin = Stream(text, secrets=text.secrets, credentials=text.credentials)
        else:
            self.stdin = structs.replace(self.stdin, secrets=self.stdin.secrets + text.secrets)

    def _heredoc(self, node: Node) -> None:
        children = {child.type: child for child in node.children}
        if not {"heredoc_start", "heredoc_body", "heredoc_end"} <= children.keys():
            raise Unreadable(node.end_byte)
        source, marker, closer = self._shell.source, children["heredoc_start"], children["heredoc_end"]
        written = source[marker.start_byte : marker.end_byte]
        delimiter, indent = re.sub(rb"['\"\\]", b"", written), rb"\t*" if "<<-" in children else b""
        start = source.rfind(b"\n", 0, children["heredoc_body"].start_byte) + 1
        last = re.compile(rb"(?m)^%s%s\r?$" % (indent, re.escape(delimiter))).search(source, start)
        if not last or not last.start() <= closer.start_byte < last.end() or re.search(rb"[;&|<>]", delimiter):
            raise Unreadable(marker.end_byte)  # the tree and the shell disagree on where it ends
        if written == delimiter:
            if source.endswith(b"\\\n", start, last.start()):
                raise Unreadable(marker.end_byte)
            text = Scanner(self._shell, self._scope, start, last.start()).document()
        else:
            body = source[start : last.start()].decode(errors="replace")
            text = Word(body, secrets=placeholders_in(body))
        descriptor = children.get("file_descriptor")
        self._feed(text, descriptor is None or descriptor.text == b"0")
        for argument in node.children_by_field_name("argument"):
            self.strays += Scanner(self._shell, self._scope, argument.start_byte, argument.end_byte).words()
        for redirect in node.children_by_field_name("redirect"):
            self.add(redirect)
