"""Everything about a call that can be known without running it: is it well formed, what would it do, and may it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import jsonschema_rs
import msgspec
from msgspec import Struct, structs

from reeve.core.actions import LOCAL, Action, Verdict
from reeve.core.conversation import Call, ToolSpec
from reeve.core.errors import ConfigError, ReeveError
from reeve.core.text import clean, shorten
from reeve.core.tomlfile import nearest
from reeve.gate.binding import bind
from reeve.gate.redaction import Redaction
from reeve.journal.log import ThreadLog
from reeve.journal.reader import Reader
from reeve.rulebooks.selection import Selection
from reeve.tools.tool import Arguments, Tool
from reeve.warden.allowances import Allowance
from reeve.warden.warden import Judgement, Situation, Warden

_ORIGIN_BYTES = 1 << 20


class Review(Struct, frozen=True, kw_only=True):
    """It holds secrets, and lives in memory only."""

    call: Call
    tool: Tool
    arguments: Arguments  # as they were judged
    secrets: dict[str, str]
    action: Action
    judgement: Judgement
    digest: str

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict

    @property
    def hosts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.place.host for part in self.judgement.parts))


class Reviewer:
    def __init__(
        self,
        tools: Iterable[Tool],
        warden: Warden,
        situation: Situation,
        redaction: Redaction,
        log: ThreadLog,
        key: bytes,
        rulebooks: Selection,
    ) -> None:
        self.tools = {tool.spec.name: tool for tool in tools}
        self._warden, self._situation, self._redaction, self._log, self._key = warden, situation, redaction, log, key
        self._rulebooks = rulebooks
        self._validators: dict[str, jsonschema_rs.Validator] = {}

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for tool in self.tools.values())

    async def review(self, call: Call) -> Review:
        """A `ReeveError` tells the agent what is wrong with the call."""
        tool = self._validate(call)
        arguments, secrets = self._redaction.for_judging(call.arguments, tool.takes_secrets)
        action = await tool.describe(arguments)
        if secrets:
            action = structs.replace(
                action, parts=tuple(structs.replace(it, secrets=(*secrets,)) for it in action.parts)
            )
        judgement = self._judge(call.tool, action, secrets)
        environment, asks = self._log.state.environment, judgement.verdict.decision == "ask"
        digest = await bind(self._key, call, action, judgement.parts, environment, files=asks)
        return Review(
            call=call,
            tool=tool,
            arguments=arguments,
            secrets=secrets,
            action=action,
            judgement=judgement,
            digest=digest,
        )

    def _validate(self, call: Call) -> Tool:
        if call.tool not in self.tools:
            raise ReeveError("not_found", f"There is no tool `{call.tool}`. {nearest(call.tool, self.tools)}")
        if call.fault:
            raise ReeveError("invalid_argument", call.fault)
        tool = self.tools[call.tool]
        if call.tool not in self._validators:
            self._validators[call.tool] = jsonschema_rs.validator_for(tool.spec.schema, offline=True)
        for error in self._validators[call.tool].iter_errors(call.arguments):
            where = "/".join(map(str, error.instance_path)) or "the arguments"
            raise ReeveError(
                "invalid_argument", f"Invalid call of {call.tool}, in {where}: {shorten(error.message, 300)}"
            )
        return tool

    def _judge(self, tool: str, action: Action, secrets: Mapping[str, str]) -> Judgement:
        allowances = allowances_in_force(self._log.journal)

        def judge(origins: Mapping[str, Sequence[str]]) -> Judgement:
            return books.signed(
                self._warden.judge(
                    tool, action, self._situation, origins=origins, allowances=allowances, rules=books.rules
                )
            )

        try:
            books = self._rulebooks.in_force()
            self._redaction.use_patterns(self._warden.policy(self._situation.cwd).secret_patterns)
            judgement = judge(dict.fromkeys(secrets, ()))
            if not secrets:
                return judgement
            # A secret came from a file if that file holds it now. Only the first judgement knows which are written.
            texts = dict(_written_files(action, judgement))
            return judge({it: [file for file, text in texts.items() if value in text] for it, value in secrets.items()})
        except ConfigError as error:
            reason = f"No call runs while the policy is invalid. {error.message}"
            return Judgement(Verdict(effect="opaque", decision="deny", reason=reason, rule="invalid-policy"), (), ())


def allowances_in_force(journal: Reader) -> list[Allowance]:
    return [msgspec.convert(granted.allowance.rule, Allowance) for _, granted in journal.allowances()]


def _written_files(action: Action, judgement: Judgement) -> Iterator[tuple[str, str]]:
    for part in judgement.parts:
        for path in part.writes if part.place.host == LOCAL else ():
            if os.path.isfile(path):
                with suppress(OSError), open(path, "rb") as file:
                    yield f"{LOCAL}:{path}", clean(file.read(_ORIGIN_BYTES).decode(errors="replace"))
