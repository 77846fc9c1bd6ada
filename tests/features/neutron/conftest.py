import pytest

from tests.features.neutron.source import Database
from tests.support.planned import PlannedRig


@pytest.fixture
def rig(tmp_path):
    with PlannedRig(tmp_path, nodes=0, follow_neutron=True) as rig:
        yield rig


@pytest.fixture
def neutron(rig):
    return Database(str(rig.api.base_url))
