"""Starting or joining Ray, reaching no address but the one that the user gave."""

import importlib.util
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from genegate.errors import InputError, missing_extra

_SECONDS_TO_CONNECT = 10
_LOOPBACK = ("local", "localhost", "127.0.0.1")


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yield the `ray` module. A connection that the host program made is used as it is."""
    by_client = address.startswith("ray://")
    if not all(map(importlib.util.find_spec, ["ray", "grpc"] if by_client else ["ray"])):
        raise missing_extra("a Ray cluster", "ray")
    host, _, port = address.removeprefix("ray://").partition(":")
    # Ray reads these on import. It would report usage, upload the working folder under `uv run`,
    # and listen on the outward address in place of the loopback one.
    quiet = ["RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"]
    for name in quiet + ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] * (host in _LOOPBACK):
        os.environ.setdefault(name, "0")
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            own: dict[str, Any] = {"include_dashboard": False} if address == "local" else {}
            try:
                with _keeping_sigterm_handler(), without_cloud_lookups():
                    if address not in ("local", "auto"):
                        _check_reachable(address, host, port)
                        if not by_client:
                            stack.enter_context(_a_node_here(address))
                    stack.callback(_keeping_sigterm_handler()(ray.shutdown))
                    ray.init(address, logging_level=logging.ERROR, **own)
            except InputError:
                raise
            except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as cause:
                raise InputError(f"cannot reach Ray at {address}: {cause}") from None
        yield ray


@contextmanager
def without_cloud_lookups() -> Iterator[None]:
    """Keep a head node from starting its dashboard's process.

    Even with the dashboard and usage reports off, that process asks the metadata addresses of
    three clouds where it is running, and no option of Ray's prevents it. A node that finds a TPU
    asks too.
    """
    with (
        mock.patch("ray._private.node.Node.start_api_server"),
        mock.patch("ray._private.accelerators.tpu._get_tpu_metadata", return_value=None),
    ):
        yield


def _check_reachable(address: str, host: str, port: str) -> None:
    """Ray itself would keep trying for minutes."""
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise InputError(f"ray takes HOST:PORT, ray://HOST:PORT, auto or local, not {address!r}")
    socket.create_connection((host, int(port)), _SECONDS_TO_CONNECT).close()


@contextmanager
def _a_node_here(address: str) -> Iterator[None]:
    """A driver talks through a node on its own machine. If there is none, add an idle one."""
    from ray._private import node, parameter, services

    if services.find_node_ids():
        yield
        return
    head = services.canonicalize_bootstrap_address(address)
    options = parameter.RayParams(
        gcs_address=head,
        node_ip_address=services.get_node_ip_address(head),
        num_cpus=0,
        num_gpus=0,
    )
    ours = node.Node(options, head=False, shutdown_at_exit=False, spawn_reaper=True)
    try:
        yield
    finally:
        ours.kill_all_processes(check_alive=False, allow_graceful=True)


@contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    """`ray.init` installs its own, and `ray.shutdown` resets it behind Python's back."""
    number = getattr(signal, "SIGBREAK", signal.SIGTERM)  # Ray takes the first on Windows
    before = signal.getsignal(number)
    try:
        yield
    finally:
        if before is not None and threading.current_thread() is threading.main_thread():
            signal.signal(number, before)
