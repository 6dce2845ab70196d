"""The fuzzer's starting points stay valid, and what it has found stays fixed."""

import contextlib
from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS, accepts, prepare, seeds

HUGE, VAST, DEEP = "9" * 400, "9" * 4400, "[" * 2000
FOUND = [
    ("config", f"dev = {VAST}"),
    ("config", f"train = {DEEP}"),
    ("config", f"clip = {HUGE}"),
    ("layers", f"embed:{VAST}"),
    ("layers", f"embed:4,lstm:8:projection={HUGE}"),
    ("weights", f"lm-scale = {HUGE}"),
    ("weights", f"lm-scale = {VAST}"),
    ("weights", f"lm-scale = {DEEP}"),
    ("weights", "lm-scale = 1e308"),
]


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("fuzz")):
        prepare()
        yield


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_are_read(name):
    assert all(accepts(TARGETS[name], seed) for seed in seeds(TARGETS[name]))


@pytest.mark.parametrize(("name", "content"), FOUND, ids=lambda text: text[:24])
def test_what_was_found_is_refused(name, content):
    assert not accepts(TARGETS[name], content.encode())


def test_a_header_of_the_wrong_type_is_refused():
    header = Path("header").read_bytes().replace(b'"embed:2,lstm:2"', b"-1")
    assert not accepts(TARGETS["model-header"], header)


def test_a_header_with_half_a_character_is_shown():
    header = Path("header").read_bytes().replace(b'"sentence"', rb'"\ud800"')
    assert accepts(TARGETS["model-header"], header)


def test_a_score_that_overflows_brings_no_warning():
    lattice = seeds(TARGETS["slf"])[1].replace(b"a=-2", b"a=1e308")
    assert not accepts(TARGETS["slf"], lattice)
