"""The cache of compiled kernels, tried cold on one tiny kernel."""

import multiprocessing
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from numba.core import config

from rwlm.kernels import cache, target
from rwlm.kernels.jit import kernel
from tests.runs import room_for


def double(x):
    return 2 * x


def compiles(argument=21):
    """Whether a new process would have to compile the kernel."""
    dispatcher = kernel(double)
    assert dispatcher(argument) == 2 * argument
    return not dispatcher.stats.cache_hits


def new_folder():
    cache.folder.cache_clear()
    return cache.folder()


@pytest.fixture(autouse=True)
def cold(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "chosen"))
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    yield new_folder()
    cache.folder.cache_clear()


def test_each_signature_is_compiled_once_into_the_chosen_folder(cold, tmp_path):
    assert [compiles(), compiles(), compiles(0.5), compiles(0.5)] == [True, False, True, False]
    assert cold.parent == tmp_path / "chosen" and len(list(cold.iterdir())) == 2


def test_without_a_home_it_uses_a_temporary_folder_and_then_none(tmp_path, monkeypatch):
    (blocked := tmp_path / "file").touch()  # no folder can be made in it, even by root
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    assert new_folder().parent == tmp_path / "temporary"
    monkeypatch.setattr(tempfile, "tempdir", str(blocked))
    assert new_folder() is None
    assert compiles() and compiles()


def test_a_folder_that_others_can_write_to_is_not_used(cold, tmp_path):
    assert cold.stat().st_mode & 0o777 == 0o700
    cold.chmod(0o777)
    assert new_folder().parent == tmp_path / "temporary"


def test_another_users_folder_is_not_used(monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: os.geteuid() + 1)
    assert new_folder() is None


def test_a_change_to_any_kernel_source_changes_the_folder(cold, tmp_path, monkeypatch):
    copy = shutil.copytree(Path(cache.__file__).parent, tmp_path / "kernels")
    monkeypatch.setattr(cache, "__file__", str(copy / "cache.py"))
    assert new_folder() == cold
    with (copy / "maths.py").open("a") as callee:
        callee.write("\n")
    assert new_folder() != cold


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (target, "CPU", "another"),
        (target, "FEATURES", frozenset({"another"})),
        (cache.numba, "__version__", "0.0"),
        (config, "BOUNDSCHECK", 2),
    ],
)
def test_so_do_the_cpu_the_version_and_bounds_checks(cold, monkeypatch, owner, name, value):
    monkeypatch.setattr(owner, name, value)
    assert new_folder() != cold


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-9] + bytes(9)])
def test_a_damaged_entry_is_compiled_afresh(cold, damage):
    compiles()
    (entry,) = cold.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_full_disk_costs_only_time(cold):
    with room_for(100):
        assert compiles()
    assert not list(cold.iterdir())


def test_many_cold_starts_at_once(cold):
    with multiprocessing.get_context("fork").Pool(6) as pool:
        assert any(pool.map(compiles, [21, 0.5] * 3, chunksize=1))
    assert len(list(cold.iterdir())) == 2
    assert not compiles() and not compiles(0.5)
