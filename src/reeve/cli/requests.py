"""An interaction in the terminal's colours."""

from reeve.cli.output import styled
from reeve.core.requests import Wording

_wording = Wording(styled)
describe, diff_lines, question_lines = _wording.describe, _wording.diff_lines, _wording.question_lines
