"""Describes the filtered network of a live boundary, as `boundary net --json` and the event log do.

`from_json` reads the fields' types at run time, so this file must not import `annotations` from `__future__`.
"""

from dataclasses import dataclass
from typing import Literal

from ._report import DenialReason, NetworkReport

NetworkEventName = Literal["network_allowed", "network_denied", "port_published"]


@dataclass(frozen=True)
class PublishedPort:
    """The sandbox's `port`, which is reachable at the host's `address` and `host_port`."""

    address: str
    host_port: int
    port: int


@dataclass(frozen=True)
class ForwardedHostPort:
    """The port `host_port` of the host's loopback, which is reachable at the sandbox's `port`."""

    port: int
    host_port: int


@dataclass(frozen=True)
class NetworkStatus(NetworkReport):
    """The rules and the ports of a live network, with its counts so far."""

    version: int
    allow_host: list[str]
    deny_host: list[str]
    published: list[PublishedPort]
    host_ports: list[ForwardedHostPort]
    open_connections: int


@dataclass(frozen=True)
class NetworkEvent:
    """A line of the event log. `time` is on the clock of `time.monotonic`. A field that the event lacks is None."""

    event: NetworkEventName
    time: float
    host: str | None = None
    port: int | None = None
    reason: DenialReason | None = None
    address: str | None = None
    host_port: int | None = None
