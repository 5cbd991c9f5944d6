"""A Warden in a scratch home. Commands given to it are judged, and never run."""

import json

from reeve.core.actions import Action, Part, Place, Script
from reeve.warden.warden import Situation, Warden


def rule(when, then, name="the rule", **more):
    fields = {"name": name, "when": when, "then": then} | more
    return "[[rule]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items())


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


class Bench:
    def __init__(self, root):
        self.root = root.resolve()
        self.user = self.root / "user"
        self.home, self.work = self.user / ".reeve", self.user / "project"
        self.system = self.root / "etc" / "policy.toml"
        self.home.mkdir(parents=True)
        self.work.mkdir()
        self.env = {"HOME": str(self.user), "PATH": "/usr/bin:/bin"}
        self.warden = Warden(self.home, self.system)

    def policy(self, *sections):
        put(self.home / "policy.toml", "\n".join(sections))

    def kubeconfig(self, current, path=None, **namespaces):
        contexts = "".join(f"- name: {name}\n  context: {{namespace: {ns}}}\n" for name, ns in namespaces.items())
        return put(path or self.user / ".kube/config", f"current-context: {current}\ncontexts:\n{contexts}")

    def judge(self, command, *, host="local", **options):
        place = Place(host=host, cwd=str(self.work) if host == "local" else None)
        return self._judge("run_command", Action(title=command, scripts=(Script(command, place),)), **options)

    def touch(self, tool, path, *, secrets=(), **options):
        paths, reads = (str(self.work / path),), tool == "read_file"
        part = Part(
            text=f"{tool} {path}",
            effect="read" if reads else "change",
            place=Place(cwd=str(self.work)),
            program=tool,
            paths=paths,
            writes=() if reads else paths,
            secrets=secrets,
        )
        return self._judge(tool, Action(title=part.text, parts=(part,)), **options)

    def decide(self, command, **options):
        return self.judge(command, **options).verdict.decision

    def context(self, command, **options):
        return self.judge(command, **options).parts[-1].context

    def _judge(self, tool, action, *, origins=None, allowances=(), rules=(), **situation):
        defaults = {"cwd": str(self.work), "env": self.env, "agent": "builtin", "user": "ops", "allow": "read"}
        options = {"origins": origins or {}, "allowances": allowances, "rules": rules}
        return self.warden.judge(tool, action, Situation(**defaults | situation), **options)
