import pytest

from support.model_server import ModelServer
from support.programs import require


@pytest.fixture
def model_server():
    """A scripted model on loopback. Its `env` points every hosted provider at it."""
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    from backends import Postgres

    require("initdb")
    with Postgres("fsync=off") as server:
        yield server
