import os
import sys

import pytest

import rclib
from rclib import RclibError
from rclib.util import machine, storage


@pytest.fixture
def bare(monkeypatch):
    """An environment in which nothing about threads or outputs has been said."""
    said = (*machine.THREAD_COUNTS, *machine.SHORT_SPIN, "OMP_WAIT_POLICY", "RCLIB_OUTPUTS")
    monkeypatch.setattr(
        os, "environ", {name: value for name, value in os.environ.items() if name not in said}
    )


def test_a_quota_lowers_every_librarys_threads(bare, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr("loky.cpu_count", lambda: 3)
    os.environ["MKL_NUM_THREADS"] = "2"
    machine.settle_threads()
    assert [machine.cores(), *map(os.environ.get, machine.THREAD_COUNTS)] == [3, "3", "2", "3"]


def test_threads_spin_briefly_unless_the_user_has_a_policy(bare):
    os.environ["OMP_WAIT_POLICY"] = "ACTIVE"
    machine.settle_threads()
    assert not machine.SHORT_SPIN.keys() & os.environ.keys()
    del os.environ["OMP_WAIT_POLICY"]
    machine.settle_threads()
    assert machine.SHORT_SPIN.items() <= os.environ.items()


def test_a_project_has_its_own_outputs(bare, tmp_path, monkeypatch):
    for name in ("notebooks", "params"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    assert machine.outputs_dir() == tmp_path.resolve() / "outputs"


def test_read_only_outputs_get_a_cache_elsewhere(monkeypatch):
    assert machine.cache_dir() == machine.outputs_dir() / "cache"
    monkeypatch.setattr(storage, "is_writable", lambda _: False)
    assert machine.cache_dir().is_dir() and not machine.cache_dir().is_relative_to(
        machine.outputs_dir()
    )


def test_bars_leave_standard_error_only_in_an_open_notebook(monkeypatch):
    assert machine.notices() is sys.stderr
    monkeypatch.setattr(
        sys, "stderr", type("OutStream", (), {"__module__": "ipykernel.iostream"})()
    )
    assert machine.notices() is sys.stdout
    monkeypatch.setenv(machine.UNATTENDED, "1")
    assert machine.notices() is sys.stderr


@pytest.mark.parametrize(("system", "advice"), [("win32", "Use WSL"), ("darwin", "Use conda")])
def test_a_system_that_cannot_run_says_what_to_do(system, advice, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    with pytest.raises(RclibError, match=advice):
        machine.require_supported()
    with pytest.warns(UserWarning, match=advice):
        _ = rclib.RclibError
    (tmp_path / "conda-meta").mkdir()
    (tmp_path / "conda-meta" / "pytorch-2.6.0-cpu.json").touch()
    assert (machine.unsupported() is None) == (system == "darwin")
