import pytest

from reeve.core.events import AgentLogged


@pytest.fixture
def logged(embedded):
    def text(result):
        records = embedded.look(lambda node: list(node.journal.records(result.thread_id)))
        return "\n".join(it.event.text for it in records if isinstance(it.event, AgentLogged))

    return text
