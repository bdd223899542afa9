"""Reads the program's JSON report into dataclasses.

A newer program may write more than this file lists. Unknown fields are dropped, and an unknown cause, layer or other
name is kept as the string that it is.

`from_json` reads the fields' types at run time, so this file must not import `annotations` from `__future__`.
"""

import json
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, cast, get_args, get_origin

T = TypeVar("T")

Cause = Literal[
    "exited",
    "signal",
    "stop_file",
    "timeout",
    "idle_timeout",
    "parent_died",
    "launcher_lost",
    "supervisor_lost",
    "memory_limit",
    "cpu_limit",
    "start_failed",
    "input_timeout",
]
WaitsFor = Literal[
    "input", "child", "pipe", "lock", "socket", "thread", "timer", "disk", "suspended", "nothing", "unknown"
]
SandboxMode = Literal["default", "strict", "best-effort"]
DenialReason = Literal[
    "not_allowed",
    "denied_by_rule",
    "restricted_address",
    "server_name",
    "malformed_request",
    "not_tcp",
    "limit",
    "proxy",
]


@dataclass(frozen=True)
class Leftover:
    """A process, other than the main one, that had to be signalled."""

    name: str
    ended_by: str


@dataclass(frozen=True)
class Survivor:
    """A process that KILL did not end in time."""

    name: str
    pid: int
    state: str


@dataclass(frozen=True)
class Gap:
    """A layer of the sandbox that could not be enforced."""

    layer: str
    reason: str


@dataclass(frozen=True)
class SandboxReport:
    """The layers of the sandbox that were enforced, and those that were not."""

    mode: SandboxMode
    layers: list[str]
    missing: list[Gap]


@dataclass(frozen=True)
class ImageReport:
    """The image in which the command ran. With the `ids` "pretended", changes of owner and user did nothing."""

    name: str
    id: str | None
    ids: Literal["range", "pretended"]


@dataclass(frozen=True)
class AllowedTraffic:
    """The connections to one destination. `host` is `localhost` for a port of the host's loopback."""

    host: str
    port: int
    connections: int
    bytes_sent: int
    bytes_received: int


@dataclass(frozen=True)
class DeniedTraffic:
    """The refusals of one destination, for one reason. `port` is None for a lookup."""

    host: str
    port: int | None
    count: int
    reason: DenialReason


@dataclass(frozen=True)
class NetworkReport:
    """What a filtered network carried and refused. Each list has the first 100 entries, and the rest are counted."""

    allowed: list[AllowedTraffic]
    unlisted_connections: int
    denied: list[DeniedTraffic]
    unlisted_denials: int
    gateway_lost: bool


@dataclass(frozen=True)
class WaitingProcess:
    """One process of a tree that a deadline or a limit stopped. `detail` names the other end of its wait."""

    pid: int
    parent: int
    name: str
    command: str
    waits_for: WaitsFor
    detail: str | None


@dataclass(frozen=True)
class Denial:
    """The refusals of one thing. `allow` is the flag that would permit it, quoted for a shell."""

    kind: Literal["read", "write", "host", "syscall", "limit"]
    target: str
    count: int
    allow: str | None
    credentials: bool


@dataclass(frozen=True)
class Report:
    """The evidence of one run. It has the fields of the JSON report, which `dataclasses.asdict` gives back."""

    version: int
    cause: Cause
    exit_code: int | None
    signal: str | None
    exit_status: int
    escalated: bool
    containment: Literal["init", "namespace", "subreaper"] | None
    containment_reason: str
    leftovers: list[Leftover]
    leftover_count: int
    survivors: list[Survivor]
    survivor_count: int
    wall_seconds: float
    cpu_seconds: float
    max_rss_bytes: int
    stdout_bytes: int | None
    stderr_bytes: int | None
    truncated: bool
    dropped_bytes: int
    job: int | None
    sandbox: SandboxReport | None
    limits: dict[str, str | None] | None
    error: str | None
    network: NetworkReport | None = None
    image: ImageReport | None = None
    command_id: int | None = None
    processes: list[WaitingProcess] = field(default_factory=list)
    processes_truncated: bool = False
    diagnosis: str | None = None
    denials_recorded: bool = False
    denied: list[Denial] = field(default_factory=list)
    unlisted_denials: int = 0


def read_report(path: str | Path) -> Report | None:
    """Returns None if the program wrote no report, which happens when it refuses its command line."""
    try:
        with open(path, "rb", buffering=0) as file:
            text = file.readall()
    except FileNotFoundError:
        return None
    return from_json(Report, json.loads(text))


def from_json(declared_type: type[T], value: Any) -> T:
    """Builds a value of the declared type, with the dataclasses and the lists of them that it holds."""
    return cast(T, _convert(declared_type, value))


def _convert(declared_type: Any, value: Any) -> Any:
    if not isinstance(value, list | dict):
        return value
    origin = get_origin(declared_type)
    if origin is UnionType:
        # Every union in these dataclasses is written as `X | None`.
        return _convert(get_args(declared_type)[0], value)
    if origin is list:
        return [_convert(get_args(declared_type)[0], item) for item in value]
    if isinstance(value, dict) and isinstance(declared_type, type) and is_dataclass(declared_type):
        known = [member for member in fields(declared_type) if member.name in value]
        return declared_type(**{member.name: _convert(member.type, value[member.name]) for member in known})
    return value
