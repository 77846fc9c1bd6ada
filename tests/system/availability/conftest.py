import pytest

from controller.lab.openvswitch import Datapath
from tests.support.pair import Pair
from tests.support.shared_lab import SharedLab


@pytest.fixture(scope="package")
def _shared_pair(root, tmp_path_factory):
    with SharedLab(tmp_path_factory.mktemp("pair"), Datapath.NETDEV, controllers=2) as shared:
        yield shared


@pytest.fixture
def pair(_shared_pair):
    """Two controllers on PostgreSQL, and three nodes that carry real packets."""
    with _shared_pair.lend() as cloud:
        pair = Pair(cloud)
        yield pair
        pair.restore()
