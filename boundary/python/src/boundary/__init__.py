"""Run a command so that it stops completely, in bounded time, with evidence.

This package is a client of the `boundary` program, which is installed with it.
`boundary.aio` has the same calls for asyncio.
"""

from ._blocking import Boundary, Images, Input, Job, Network, Output, Shell, Workspace, run
from ._images import ListedImage
from ._network_status import ForwardedHostPort, NetworkEvent, NetworkStatus, PublishedPort
from ._options import STDOUT, Sandbox
from ._program import executable
from ._report import (
    AllowedTraffic,
    Denial,
    DeniedTraffic,
    Gap,
    ImageReport,
    Leftover,
    NetworkReport,
    Report,
    SandboxReport,
    Survivor,
    WaitingProcess,
)
from ._result import BoundaryError, BoundaryWarning, CommandError, Result
from ._shell import ShellResult
from ._start_error import StartError
from ._workspace_results import ChangedPath, ConflictError, LeftPath, ListedSnapshot, ListedWorkspace, MovedRef, Summary

__all__ = [
    "STDOUT",
    "AllowedTraffic",
    "Boundary",
    "BoundaryError",
    "BoundaryWarning",
    "ChangedPath",
    "CommandError",
    "ConflictError",
    "Denial",
    "DeniedTraffic",
    "ForwardedHostPort",
    "Gap",
    "ImageReport",
    "Images",
    "Input",
    "Job",
    "LeftPath",
    "Leftover",
    "ListedImage",
    "ListedSnapshot",
    "ListedWorkspace",
    "MovedRef",
    "Network",
    "NetworkEvent",
    "NetworkReport",
    "NetworkStatus",
    "Output",
    "PublishedPort",
    "Report",
    "Result",
    "Sandbox",
    "SandboxReport",
    "Shell",
    "ShellResult",
    "StartError",
    "Summary",
    "Survivor",
    "WaitingProcess",
    "Workspace",
    "executable",
    "run",
]
