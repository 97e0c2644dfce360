import signal

import pytest

from genegate.cli.main import main

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it


@pytest.fixture(scope="session", autouse=True)
def private_compilation_cache(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent  # by the test processes of this run
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(shared / "cache"))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("PJRT_NPROC", "1")  # each test process has one core
        yield


@pytest.fixture(autouse=True)
def empty_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capfd):
    """Run a command line in this process: (exit status, standard output, standard error)."""

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capfd.readouterr()

    return run
