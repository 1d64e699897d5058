import pytest

from support.model_server import ModelServer


@pytest.fixture
def model_server():
    """A scripted model on loopback. Its `env` points every hosted provider at it."""
    with ModelServer() as server:
        yield server
