import gc

import pytest

from support.model_server import ModelServer
from support.programs import require


def pytest_collection_finish():
    """So that the garbage collector does not walk every imported library again and again."""
    gc.freeze()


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
