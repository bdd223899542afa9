"""Shows and changes the filtered network of a live boundary, with `boundary net`."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from ipaddress import ip_address
from pathlib import Path
from typing import Any, Generic, TypeVar, cast, get_args

from ._command_line import flag_with_value
from ._diagnostics import warn_from_stderr
from ._live import BoundaryBase
from ._network_status import NetworkEvent, NetworkEventName, NetworkStatus
from ._program import run_program
from ._report import from_json
from ._result import BoundaryError

# Each stands for a result in the blocking API, and for a coroutine that gives that result in the asyncio API.
Status = TypeVar("Status")
Port = TypeVar("Port")
Events = TypeVar("Events")


class NetworkBase(ABC, Generic[Status, Port, Events]):
    """Defines each call of `Network` once, for the blocking API and the asyncio API.

    A rule is written `HOST[:PORTS]`. The rules of one call take effect together, or not at all. When a call returns,
    the connections that are no longer allowed are closed.
    """

    def __init__(self, boundary: BoundaryBase) -> None:
        self._boundary = boundary

    @staticmethod
    @abstractmethod
    def _perform(work: Callable[[], object]) -> Any:
        """Returns the result of `work`, which blocks, or a coroutine that gives that result."""

    def show(self) -> Status:
        """Returns the rules, the ports and the counts so far. Each change but `publish` returns them too."""
        return self._change({})

    def allow(self, *rules: str) -> Status:
        """Allows these hosts, on ports 80 and 443 unless a rule names others."""
        return self._change({"allow_host": rules})

    def revoke(self, *rules: str) -> Status:
        """Takes back these allowances, on all ports unless a rule names some."""
        return self._change({"revoke": rules})

    def deny(self, *rules: str) -> Status:
        """Denies these hosts whatever is allowed, on all ports unless a rule names some."""
        return self._change({"deny_host": rules})

    def undeny(self, *rules: str) -> Status:
        """Takes back these denials."""
        return self._change({"undeny": rules})

    def publish(self, port: int, *, host_port: int = 0, address: str = "127.0.0.1") -> Port:
        """Makes the sandbox's `port` reachable on the host, and returns the host's port, by default a free one."""
        state = self._boundary.state
        wanted_address = ip_address(address)

        def publish_and_find_port() -> int:
            status = _run_net(state, [flag_with_value("publish", f"{wanted_address}:{host_port}:{port}")])
            for published in status.published:
                is_at_address = ip_address(published.address) == wanted_address
                if is_at_address and published.port == int(port) and int(host_port) in (0, published.host_port):
                    return published.host_port
            raise BoundaryError(f"port {port} is not among the published ports, which are {status.published}")

        return cast(Port, self._perform(publish_and_find_port))

    def unpublish(self, port: int, *, host_port: int = 0) -> Status:
        """Closes each port of the host that leads to the sandbox's `port`, or only `host_port`."""
        return self._change({"unpublish": [f"{host_port}:{port}"]})

    def add_host_port(self, host_port: int, *, port: int | None = None) -> Status:
        """Makes a port of the host's loopback appear on the sandbox's, at `port` or under the same number."""
        return self._change({"host_port": [_port_pair(host_port, port)]})

    def revoke_host_port(self, host_port: int, *, port: int | None = None) -> Status:
        """Undoes the call of `add_host_port` that had these arguments."""
        return self._change({"revoke_host_port": [_port_pair(host_port, port)]})

    def events(self) -> Events:
        """Returns the first connection to each destination, the first of each refusal, and each published port."""
        log = self._boundary.state / "events.jsonl"
        return cast(Events, self._perform(lambda: _read_events(log)))

    def _change(self, changes: dict[str, Iterable[str]]) -> Status:
        state = self._boundary.state
        flags = [flag_with_value(name, value) for name, values in changes.items() for value in values]
        return cast(Status, self._perform(lambda: _run_net(state, flags)))


def _port_pair(host_port: int, port: int | None) -> str:
    return f"{host_port if port is None else port}:{host_port}"


def _run_net(state: Path, flags: list[str]) -> NetworkStatus:
    stdout, stderr = run_program(["net", "--json", f"--state={state}", *flags], env=None)
    warn_from_stderr(stderr)
    return from_json(NetworkStatus, json.loads(stdout))


def _read_events(log: Path) -> list[NetworkEvent]:
    # What follows the last line end is a line that is still being written.
    *lines, _ = log.read_bytes().split(b"\n")
    records = [json.loads(line) for line in lines]
    return [from_json(NetworkEvent, record) for record in records if record["event"] in get_args(NetworkEventName)]
