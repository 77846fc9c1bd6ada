import pytest

from tests.support.guarded import guarded_server


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    with guarded_server(tmp_path_factory.mktemp("server"), BARYON_WATCH_TIMEOUT="2") as guarded:
        yield guarded


@pytest.fixture
def project(request):
    """One for each test, so that they share the server and nothing else."""
    return request.node.name


@pytest.fixture
def rpc(guarded, project):
    return guarded.grpc(project).rpc
