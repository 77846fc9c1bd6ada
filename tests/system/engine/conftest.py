import logging
from contextlib import ExitStack

import pytest

from controller.southbound.openflow.bridge import BridgeLink
from tests.support.rig import Rig


@pytest.fixture(autouse=True)
def _no_error_is_logged(caplog):
    yield
    assert not [each.getMessage() for each in caplog.get_records("call") if each.levelno >= logging.ERROR]


@pytest.fixture
def start_rig(open_vswitch, tmp_path_factory):
    with ExitStack() as rigs:
        yield lambda **options: rigs.enter_context(Rig(tmp_path_factory.mktemp("rig"), **options))


@pytest.fixture
def sent(monkeypatch):
    """The key of each flow that is added to or deleted from any bridge."""
    keys, commit = [], BridgeLink.commit

    def counted(link, deletes, adds):
        keys.extend([*deletes, *(flow.key for flow in adds)])
        return commit(link, deletes, adds)

    monkeypatch.setattr(BridgeLink, "commit", counted)
    return keys
