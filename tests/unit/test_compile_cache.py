"""The compilation cache repairs itself, and stays within its size."""

import jax
import pytest

from genegate import compile_cache

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "cache" / "jax"


def times(factor):
    lowered = jax.jit(lambda x: x * factor).lower(1.0)
    jax.clear_caches()
    return compile_cache.through_cache(lowered.compile)(1.0)


def test_an_entry_that_was_cut_short_is_replaced(folder):
    times(3)
    (entry,) = folder.glob("*-cache")
    size = entry.stat().st_size
    entry.write_bytes(entry.read_bytes()[: size // 2])
    assert times(3) == 3
    assert entry.stat().st_size > 0.9 * size


def test_old_entries_make_room(folder, monkeypatch):
    folder.mkdir(parents=True)
    (folder / "from-before-the-limit-cache").write_bytes(bytes(10**6))
    times(2)
    (entry,) = folder.glob("*-cache")
    monkeypatch.setattr(compile_cache, "MOST_BYTES", int(2.5 * entry.stat().st_size))
    times(3), times(4)
    assert (len(list(folder.glob("*-cache"))), entry.exists()) == (2, False)


def test_a_cache_that_cannot_be_written_is_done_without(folder):
    folder.parent.write_text("a file")
    assert times(3) == 3
