"""Warden's judgement under all that is in force at this moment: policy, rulebooks and remembered approvals."""

import msgspec

from reeve.core.actions import Action, Verdict
from reeve.core.errors import ConfigError
from reeve.gate.redaction import Redaction
from reeve.journal.reader import Reader
from reeve.rulebooks.selection import Selection
from reeve.warden.allowances import Allowance
from reeve.warden.warden import Judgement, Origins, Situation, Warden


class Judge:
    def __init__(
        self, warden: Warden, situation: Situation, rulebooks: Selection, journal: Reader, redaction: Redaction
    ) -> None:
        self._warden, self._situation, self._rulebooks = warden, situation, rulebooks
        self._journal, self._redaction = journal, redaction

    def judge(self, tool: str, action: Action, origins: Origins) -> Judgement:
        """It also gives the redaction the policy's secret patterns, as they are now."""
        allowances = allowances_in_force(self._journal)
        try:
            books = self._rulebooks.in_force()
            self._redaction.use_patterns(self._warden.policy(self._situation.cwd).secret_patterns)
            return books.signed(
                self._warden.judge(
                    tool, action, self._situation, origins=origins, allowances=allowances, rules=books.rules
                )
            )
        except ConfigError as error:
            reason = f"No call runs while the policy is invalid. {error.message}"
            return Judgement(Verdict(effect="opaque", decision="deny", reason=reason, rule="invalid-policy"), (), ())


def allowances_in_force(journal: Reader) -> list[Allowance]:
    return [msgspec.convert(granted.allowance.rule, Allowance) for _, granted in journal.allowances()]
