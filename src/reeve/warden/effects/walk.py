"""Following a script's structure in the order that it runs. A node of any type not known here is opaque."""

import re
from collections.abc import Callable, Sequence

from msgspec import structs
from tree_sitter import Node

from reeve.core import bash
from reeve.warden.effects.commands import Commands
from reeve.warden.effects.finding import Finding
from reeve.warden.effects.record import MAX_DEPTH, Command, Record
from reeve.warden.effects.redirections import REDIRECTS, Redirections
from reeve.warden.effects.scanner import Assignment, Scanner, Unreadable
from reeve.warden.effects.scope import ARGUMENTS, Scope
from reeve.warden.effects.shell_state import assign
from reeve.warden.effects.word import NAMES, SILENT, UNKNOWN, Stream, Word, any_of, secrets_in, together

MAX_UNROLLED = 32
_SIMPLE = frozenset(
    {"command", "variable_assignment", "variable_assignments", "declaration_command", "unset_command", "test_command"}
)
_SEQUENCES = frozenset({"program", "compound_statement", "do_group", "else_clause", "negated_command"})
_SUBSTITUTIONS = frozenset({"command_substitution", "process_substitution", "arithmetic_expansion"})
_PLAIN = re.compile(rb"(?!.*REEVE_SECRET_)[\w./-]+(?: +[\w./=:,@%+*-]+)*")
_BEFORE_COMMENT = re.compile(rb"(?:^|\n|[^\\][ \t;&|(]|[ \t]\\\n)\Z|^[ \t;&|(]\Z")
_NOTHING: tuple[list[str], ...] = (
    [],
    [":"],
    ["true"],
    ["cat", "/dev/null"],
    ["echo"],
    ["echo", ""],
    ["echo", "-n"],
    ["echo", "-n", ""],
    ["printf", ""],
)


def walk(text: str, scope: Scope, stdin: Stream, record: Record) -> Stream:
    """Record the parts of a script, and say what it prints."""
    source = text.encode(errors="replace")
    if bash.is_too_large(source) or b"\0" in source:
        record.opaque(text[:200], scope, "is too large to follow, or is not text")
        return UNKNOWN
    record.spend(characters=len(source))
    walker = Walker(source, record)
    if walker.root.has_error or bash.CRASHES_PARSER.search(source):
        record.opaque(text, scope, "is not shell syntax that Warden can follow")
    return walker.statement(walker.root, scope, stdin)


class Walker:
    def __init__(self, source: bytes, record: Record) -> None:
        self.source, self.record = source, record
        self.root = bash.parse(source)
        self._commands = Commands(record, lambda text, scope, stdin: walk(text, scope, stdin, record))
        self._stdin = UNKNOWN  # of the statement in hand, which its substitutions share

    def nested(self, text: str, scope: Scope) -> Stream:
        return walk(text, scope, self._stdin, self.record)

    def substitute(self, position: int, scope: Scope) -> tuple[Stream, int]:
        node = self._substitution_at(position)
        if node is None:
            # The tree misses some, such as one that starts an indented line of a here-document.
            line = self.source[position : position + 4096].partition(b"\n")[0]
            self.record.spend(commands=1)
            alone = Walker(line, self.record)
            if (found := alone._substitution_at(0)) is None or found.has_error:
                raise Unreadable(position + 2)
            return alone.substitute(0, scope)[0], position + found.end_byte
        if self.source.startswith(b"$((", position) and self.source.endswith(b"))", 0, node.end_byte):
            if node.type != "arithmetic_expansion":
                raise Unreadable(position + 2)
            inside = Scanner(self, scope, position + 3, node.end_byte - 2).arithmetic()
            return Stream(names=True, secrets=inside.secrets), node.end_byte
        stdin = self._stdin
        output = self._sequence(node.named_children, scope.fork(), stdin)
        self._stdin = stdin
        return output, node.end_byte

    def statement(self, node: Node, scope: Scope, stdin: Stream, redirects: Sequence[Node] = ()) -> Stream:
        if self.record.depth >= MAX_DEPTH:
            self.record.opaque(self._text(node), scope, f"is nested more than {MAX_DEPTH} deep")
            return UNKNOWN
        self.record.depth += 1
        self._stdin = stdin
        try:
            return self._dispatch(node, scope, stdin, redirects)
        except Unreadable as fault:
            self.record.opaque(self._text(node), scope, "has a word that Warden cannot follow")
            end = max([node.end_byte] + [redirect.end_byte for redirect in redirects])
            self.record.spend(commands=50)  # the rest is parsed again
            rest = self.source[max(fault.position, node.start_byte + 1) : end]
            return together([UNKNOWN, self.nested(rest.decode(errors="replace"), scope)])
        finally:
            self.record.depth -= 1

    def _dispatch(self, node: Node, scope: Scope, stdin: Stream, redirects: Sequence[Node]) -> Stream:
        kind = node.type
        if kind in _SIMPLE:
            return self._simple(node, scope, stdin, redirects)
        if kind == "redirected_statement":
            return self._redirected(node, scope, stdin, redirects)
        if kind == "list":
            return self._list(node, scope, stdin, redirects)
        if kind == "pipeline":
            return self._pipeline(node, scope, stdin, redirects)
        if kind == "negated_command" and redirects:
            return self.statement(node.named_children[-1], scope, stdin, redirects)
        if kind in REDIRECTS:
            return self._simple(None, scope, stdin, [node, *redirects])
        if redirects:
            return self._redirected_block(node, scope, stdin, redirects)
        if self.source.startswith(b"((", node.start_byte) and kind == "compound_statement":
            Scanner(self, scope, node.start_byte, node.end_byte).arithmetic()
            return SILENT
        if kind in _SEQUENCES:
            return self._sequence(node.children, scope, stdin)
        return _BLOCKS.get(kind, Walker._unknown)(self, node, scope, stdin)

    def _text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")

    def _substitution_at(self, position: int) -> Node | None:
        opener = self.root.descendant_for_byte_range(position, position + 2)
        node = opener and opener.parent
        return node if node and node.type in _SUBSTITUTIONS and node.start_byte == position else None

    def _sequence(self, nodes: list[Node], scope: Scope, stdin: Stream) -> Stream:
        outputs = []
        for node in nodes:
            if not node.is_named:
                continue
            if (follower := node.next_sibling) and follower.type == "&":
                outputs.append(self.statement(node, structs.replace(scope.fork(), looped=True), stdin))
            else:
                outputs.append(self.statement(node, scope, stdin))
        return together(outputs)

    def _maybe(self, nodes: list[Node], scope: Scope, stdin: Stream) -> Stream:
        branch = scope.fork()
        output = self._sequence(nodes, branch, stdin)
        scope.merge(branch)
        return together([output, SILENT])

    def _list(self, node: Node, scope: Scope, stdin: Stream, redirects: Sequence[Node]) -> Stream:
        links: list[Node] = []
        while node.type == "list":
            node, *rest = node.children
            links += reversed(rest)
        outputs = [self.statement(node, scope, stdin)]
        # `scope` gathers every state in which the list could stop; `current` is the one in which it goes on.
        current, either = scope.fork(), False
        for link in reversed(links):
            if link.type == "||" or (either and link.type == "&&"):
                current, either = scope.fork(), link.type == "||"
            elif link.is_named:
                outputs.append(self.statement(link, current, stdin, redirects if link is links[0] else ()))
                scope.merge(current)
        return together(outputs)

    def _pipeline(self, node: Node, scope: Scope, stdin: Stream, redirects: Sequence[Node]) -> Stream:
        stages = node.named_children
        for stage in stages:
            output = self.statement(stage, scope.fork(), stdin, redirects if stage is stages[-1] else ())
            if stage.type != "comment":
                stdin = structs.replace(output, piped=True)
        return stdin

    def _redirected(self, node: Node, scope: Scope, stdin: Stream, outer: Sequence[Node]) -> Stream:
        body = node.child_by_field_name("body")
        own = [child for child in node.named_children if child != body]
        redirects = [child for child in own if child.type in REDIRECTS]
        if body:
            output = self.statement(body, scope, stdin, [*redirects, *outer])
        else:
            output = self._simple(None, scope, stdin, [*redirects, *outer])
        self._sequence([child for child in own if child.type not in REDIRECTS], scope, stdin)
        # The tree puts the rest of a here-document's first line inside it.
        for heredoc in (redirect for redirect in redirects if redirect.type == "heredoc_redirect"):
            for index, child in enumerate(heredoc.children):
                if heredoc.field_name_for_child(index) == "right" or child.type in ("ERROR", "comment"):
                    output = together([output, self._maybe([child], scope, stdin)])
                elif child.type == "pipeline":
                    output = self.statement(child, scope, structs.replace(output, piped=True))
        return output

    def _redirections(self, nodes: Sequence[Node], scope: Scope, stdin: Stream) -> Redirections:
        redirections = Redirections(self, scope, stdin)
        for node in nodes:
            try:
                redirections.add(node)
            except Unreadable as fault:
                redirections.finding.raise_to("opaque", "has a redirection that Warden cannot follow")
                self.nested(self.source[fault.position : node.end_byte].decode(errors="replace"), scope)
        return redirections

    def _redirected_block(self, node: Node, scope: Scope, stdin: Stream, redirects: Sequence[Node]) -> Stream:
        outer = scope.fork()
        redirections = self._redirections(redirects, scope, stdin)
        output = self.statement(node, scope, redirections.stdin)
        finding = redirections.finding
        if redirections.strays:
            finding.raise_to("opaque", "has words after a redirection")
        if finding.reads or finding.effect != "read":
            text = " ".join(map(self._text, redirects))
            self.record.add(Command(text, [], outer, Stream(secrets=output.secrets)), finding)
        return output

    def _simple(self, node: Node | None, scope: Scope, stdin: Stream, redirects: Sequence[Node]) -> Stream:
        words: list[Word] = []
        assignments: list[Assignment] = []
        nodes = [node, *redirects] if node else redirects
        text = self.source[nodes[0].start_byte : nodes[-1].end_byte].decode(errors="replace")
        if node:
            redirects = [*self._scan(node, scope, words, assignments), *redirects]
        if not redirects:
            return self._commands.start(Command(text, words, scope, stdin), assignments)
        redirections = self._redirections(redirects, scope, stdin)
        words += redirections.strays
        if redirections.truncates and not assignments and [word.text for word in words] in _NOTHING:
            redirections.finding.raise_to("destroy", "empties")
        output = self._commands.start(
            Command(text, words, scope, redirections.stdin, redirections.finding), assignments
        )
        return output if words else redirections.stdin  # as in `$(< file)`

    def _scan(self, node: Node, scope: Scope, words: list[Word], assignments: list[Assignment]) -> list[Node]:
        """Add a simple command's words and assignments, and return the redirections among them."""
        start, end = node.start_byte, node.end_byte
        if _PLAIN.fullmatch(self.source, start, end) and node.type == "command":
            words += map(Word, self.source[start:end].decode().split())
            return []
        if node.type == "test_command" and self.source.startswith(b"[[", start):
            words += Scanner(self, scope, start, end).condition()
            return []
        redirects = [child for child in node.children if child.type in REDIRECTS]
        for redirect in redirects:
            Scanner(self, scope, start, redirect.start_byte).command(words, assignments)
            start = redirect.end_byte
        Scanner(self, scope, start, end).command(words, assignments)
        return redirects

    def _subshell(self, node: Node, scope: Scope, stdin: Stream) -> Stream:
        return self._sequence(node.children, scope.fork(), stdin)

    def _if(self, node: Node, scope: Scope, stdin: Stream) -> Stream:
        children = node.children
        then = next((index for index, child in enumerate(children) if child.type == "then"), 0)
        clauses = [child for child in children[then:] if child.type in ("elif_clause", "else_clause")]
        outputs = [self._sequence(children[:then], scope, stdin)]
        before = scope.fork()
        outputs.append(self._maybe([child for child in children[then:] if child not in clauses], scope, stdin))
        for clause in clauses:
            outputs.append(self._maybe([clause], before, stdin))
            scope.merge(before)
        return together(outputs)

    def _case(self, node: Node, scope: Scope, stdin: Stream) -> Stream:
        items = [child for child in node.children if child.type == "case_item"]
        self._condition(node, items[0].start_byte if items else node.end_byte, scope)
        outputs = [SILENT]
        for item in items:
            closer = next((index for index, child in enumerate(item.children) if child.type == ")"), 0)
            self._condition(item, item.children[closer].start_byte, scope)
            outputs.append(self._maybe(item.children[closer:], scope, stdin))
        return together(outputs + [self.statement(c, scope, stdin) for c in node.children if c.type == "ERROR"])

    def _condition(self, node: Node, end: int, scope: Scope) -> None:
        words = Scanner(self, scope, node.start_byte, end).condition()
        if secrets_in(words):
            self.record.add(Command(self._text(node), [Word("case"), *words], scope), Finding("read"))

    def _while(self, node: Node, scope: Scope, stdin: Stream) -> Stream:
        return self._loop(node.children, scope, stdin, lambda _: None)

    def _counted(self, node: Node, scope: Scope, stdin: Stream) -> Stream:
        body = node.children_by_field_name("body")
        Scanner(self, scope, node.start_byte, body[0].start_byte if body else node.end_byte).arithmetic()
        return self._loop(body, scope, stdin, lambda _: None)

    def _for(self, node: Node, scope: Scope, stdin: Stream) -> Stream:
        variable, body = node.child_by_field_name("variable"), node.children_by_field_name("body")
        listed = node.children_by_field_name("value")
        name = self._text(variable) if variable else ""
        values = Scanner(self, scope, listed[0].start_byte, listed[-1].end_byte).words() if listed else None
        header = Command(self._text(node).partition("\n")[0], [], scope)

        def bind(value: Word) -> Callable[[Scope], None]:
            def enter(inner: Scope) -> None:
                if why := assign(inner, name, (structs.replace(value, splits=False),)):
                    self.record.add(header, Finding("opaque", why))

            return enter

        if not values or len(values) > MAX_UNROLLED or any(not value.certain for value in values):
            value = any_of(values or scope.lookup(ARGUMENTS), f"${name}")
            partly_known = values and len(values) == 1 and values[0].text[:1] not in "$`"
            self.record.add(structs.replace(header, words=[Word("for")]), Finding("read", mentions=values or []))
            return self._loop(body, scope, stdin, bind(values[0] if values and partly_known else value))
        return together([self._loop(body, scope, stdin, bind(value)) for value in values])

    def _loop(self, nodes: list[Node], scope: Scope, stdin: Stream, enter: Callable[[Scope], None]) -> Stream:
        """Walk a body until another round would start from the same knowledge, and keep each part once."""
        parts, first = self.record.parts, len(self.record.parts)
        while True:
            self.record.spend(commands=1)
            this_round = len(parts)
            inner = structs.replace(scope.fork(), looped=True)
            enter(inner)
            before = (dict(scope.variables), scope.place, scope.env is None)
            entered = dict(inner.variables)
            output = self._sequence(nodes, inner, stdin)
            unchanged = (inner.variables, inner.place) == (entered, scope.place) and inner.env is scope.env
            scope.merge(inner)
            if unchanged or (scope.variables, scope.place, scope.env is None) == before:
                earlier, last = parts[first:this_round], parts[this_round:]
                parts[first:this_round] = [part for part in earlier if part not in last]
                return together([output, SILENT])

    def _function(self, node: Node, scope: Scope, stdin: Stream) -> Stream:
        self.record.opaque(self._text(node), scope, "defines a function, which could stand in for any command")
        inner = structs.replace(scope.fork(), looped=True)
        inner.forget()
        self._sequence(node.named_children[1:], inner, UNKNOWN)
        return SILENT

    def _comment(self, node: Node, scope: Scope, stdin: Stream) -> Stream:
        if not _BEFORE_COMMENT.search(self.source[max(0, node.start_byte - 3) : node.start_byte]):
            raise Unreadable(node.start_byte + 1)  # to the shell, this `#` is inside a word
        return NAMES

    def _unknown(self, node: Node, scope: Scope, stdin: Stream) -> Stream:
        if node.type != "ERROR" and not self.root.has_error:
            self.record.opaque(self._text(node), scope, "is shell syntax that Warden does not follow")
        self._sequence([child for child in node.named_children if child.child_count], scope, stdin)
        return UNKNOWN


_BLOCKS: dict[str, Callable[[Walker, Node, Scope, Stream], Stream]] = {
    "subshell": Walker._subshell,
    "if_statement": Walker._if,
    "elif_clause": Walker._if,
    "case_statement": Walker._case,
    "while_statement": Walker._while,
    "for_statement": Walker._for,
    "c_style_for_statement": Walker._counted,
    "function_definition": Walker._function,
    "comment": Walker._comment,
}
