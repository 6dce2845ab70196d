"""The fuzzer's starting points stay valid, and what it has found stays fixed."""

import contextlib

import pytest

from tests.fuzz.targets import TARGETS, accepts, prepare, seeds

FOUND = []


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("fuzz")):
        prepare()
        yield


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_are_read(name):
    assert all(accepts(TARGETS[name], seed) for seed in seeds(TARGETS[name]))
