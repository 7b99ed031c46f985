import pytest


@pytest.fixture
def model(colour_model):
    return colour_model


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
