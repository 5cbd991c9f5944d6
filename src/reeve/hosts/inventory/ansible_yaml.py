"""Ansible's YAML inventories and files of variables. Every value stays text, so a password of `0123` is not 83."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from reeve.core.errors import ConfigError
from reeve.core.text import shorten
from reeve.core.tomlfile import nearest
from reeve.hosts.inventory.found import MAX_DEPTH, fault, lines_of
from reeve.hosts.inventory.tree import Tree, Variables

MAX_KEYS = 1_000_000  # counted as they are visited, since aliases can make a small file stand for a huge one
_DYNAMIC = "Write it out first with `ansible-inventory -i FILE --list --yaml`, and import that."


def read_yaml(path: Path) -> Tree:
    document, tree = _Document(path), Tree(path)
    for key, body in document.pairs(document.root, "an inventory"):
        if key.value in ("plugin", "_meta"):
            raise ConfigError(f"{path} is a dynamic inventory, or the JSON output of one. {_DYNAMIC}")
        _add_group(document, tree, key, body, 0)
    return tree


def read_variables(path: Path) -> Variables:
    document = _Document(path)
    return document.variables(document.root)


def _add_group(document: "_Document", tree: Tree, name: yaml.Node, body: yaml.Node, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise document.fault(name, f"groups are nested more than {MAX_DEPTH} deep.")
    group = tree.group(name.value)
    for key, value in document.pairs(body, "a group"):
        if key.value == "vars":
            group.variables |= document.variables(value)
        elif key.value == "hosts":
            for host, variables in document.names(value, "`hosts`"):
                tree.add_hosts(host.value, name.value, document.variables(variables), host.start_mark.line + 1)
        elif key.value == "children":
            for child, inner in document.names(value, "`children`"):
                tree.group(child.value).parents[name.value] = child.start_mark.line + 1
                _add_group(document, tree, child, inner, depth + 1)
        else:
            hint = nearest(key.value[:60], ("hosts", "children", "vars"))
            raise document.fault(key, f"a group has no key `{shorten(key.value, 60)}`. {hint}")


class _Document:
    def __init__(self, path: Path) -> None:
        self._path, self._visited = path, 0
        text = "\n".join(lines_of(path))
        try:
            self._check_depth(text)
            self.root: yaml.Node = yaml.compose(text, yaml.CBaseLoader) or _NOTHING
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise fault(
                path, line, f"not valid YAML: {' '.join(filter(None, (error.context, error.problem)))}."
            ) from None
        except yaml.reader.ReaderError as error:
            raise fault(path, text.encode()[: error.position].count(b"\n") + 1, f"{error.reason}.") from None

    def fault(self, node: yaml.Node, problem: str) -> ConfigError:
        return fault(self._path, node.start_mark.line + 1, problem)

    def pairs(self, node: yaml.Node, what: str, merges: int = 0) -> Iterator[tuple[yaml.Node, yaml.Node]]:
        """Merged ones (`<<`) come first, so that the later of two wins."""
        if _is_null(node):
            return
        if not isinstance(node, yaml.MappingNode):
            raise self.fault(node, f"{what} must be lines of `name:` or `name: value`, not a list or plain text.")
        self._visited += len(node.value) + 1
        if self._visited > MAX_KEYS or merges > MAX_DEPTH:
            raise self.fault(node, f"with its aliases written out the file has more than {MAX_KEYS:,} keys.")
        for key, value in sorted(node.value, key=lambda pair: pair[0].value != "<<"):
            if not isinstance(key, yaml.ScalarNode):
                raise self.fault(key, "a name that starts with `[` or `{` must be in quotes.")
            if key.value != "<<":
                yield key, value
                continue
            for merged in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                yield from self.pairs(merged, what, merges + 1)

    def names(self, node: yaml.Node, what: str) -> Iterator[tuple[yaml.Node, yaml.Node]]:
        """Ansible also takes one name alone."""
        if isinstance(node, yaml.ScalarNode) and not _is_null(node) and " " not in node.value:
            return iter([(node, _NOTHING)])
        return self.pairs(node, what)

    def variables(self, node: yaml.Node) -> Variables:
        return {
            key.value: None if value.tag.startswith("!vault") else "" if _is_null(value) else value.value
            for key, value in self.pairs(node, "variables")
            if isinstance(value, yaml.ScalarNode)
        }

    def _check_depth(self, text: str) -> None:
        """The composer recurses in C, where running out of stack is a crash."""
        depth = 0
        for event in yaml.parse(text, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > 4 * MAX_DEPTH:
                raise fault(
                    self._path, event.start_mark.line + 1 if event.start_mark else 1, "it is nested too deeply."
                )


_NOTHING = yaml.ScalarNode("", "")


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value.lower() in ("", "~", "null")
