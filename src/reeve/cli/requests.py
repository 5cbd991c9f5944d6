"""An interaction in the terminal's colours."""

from reeve.cli.output import styled
from reeve.core.requests import EFFECT_COLOURS, Wording, how_to_answer, read_answer

__all__ = ["EFFECT_COLOURS", "describe", "diff_lines", "how_to_answer", "question_lines", "read_answer"]

_wording = Wording(styled)
describe, diff_lines, question_lines = _wording.describe, _wording.diff_lines, _wording.question_lines
