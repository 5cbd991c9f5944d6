"""A scripted model, for testing what drives Reeve.

with ScriptedModel() as model:
    model.script(call("run_command", command="df -h"), say("The disk is full."))
    ...  # give a provider `model.url` (Anthropic Messages) or `model.url + "/v1"` (the OpenAI APIs)
    assert "Filesystem" in model.results()[0]
"""

from reeve.testing.server import ScriptedModel
from reeve.testing.steps import call, calls, fail, say

__all__ = ["ScriptedModel", "call", "calls", "fail", "say"]
