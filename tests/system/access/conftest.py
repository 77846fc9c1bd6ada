import pytest
from typer.testing import CliRunner

from controller.cli.main import app


@pytest.fixture(scope="session")
def baryon():
    """Runs a command, checks its exit code, and returns the result."""

    def baryon(*words, exits=0, **variables):
        result = CliRunner().invoke(
            app, list(map(str, words)), env={"no_proxy": "*", **variables}, catch_exceptions=False
        )
        assert result.exit_code == exits, result.output
        return result

    return baryon
