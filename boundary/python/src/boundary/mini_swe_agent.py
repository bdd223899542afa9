"""Provides a live boundary to mini-swe-agent, as the environment in which its commands run."""

from __future__ import annotations

import os
import platform
import weakref
from typing import Any

from minisweagent.exceptions import Submitted
from pydantic import BaseModel

from . import Boundary, Sandbox
from ._agent_command import BASH_OR_SH, run_agent_command

# The agent's prompts tell the model to print this line first, and then its answer, when it has finished.
SUBMISSION_MARKER = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
SANDBOX_FIELDS = {"policy", "mount", "allow_host", "deny_host"}
BOUNDARY_FIELDS = {"image", "workspace", "cwd", "user", "memory", "pids", "cpus", "cpu_time"}


class BoundaryEnvironmentConfig(BaseModel, extra="forbid"):
    """The `environment` section of the agent's configuration. An unknown key is refused, since it may be a limit."""

    # Each of these is the flag of `boundary hold` with the same name.
    image: str | None = None
    workspace: str | None = None
    policy: str | None = None
    mount: list[str] = []
    allow_host: list[str] = []
    deny_host: list[str] = []
    cwd: str | None = None
    user: int | str | None = None
    memory: int | str | None = None
    pids: int | None = None
    cpus: float | None = None
    cpu_time: float | str | None = None

    # These concern each command, and all but the last have the names that the agent's Docker environment uses.
    env: dict[str, str] = {}
    forward_env: list[str] = []
    timeout: float = 30
    interpreter: list[str] = list(BASH_OR_SH)
    max_output: int | str = "10M"


class BoundaryEnvironment:
    """Opens a sandboxed boundary, which lasts until `cleanup`, or until this object or its process is gone."""

    def __init__(self, **settings: Any) -> None:
        self.config = BoundaryEnvironmentConfig(**settings)
        forwarded = {name: os.environ[name] for name in self.config.forward_env if name in os.environ}
        self.boundary = Boundary(
            sandbox=Sandbox(**self.config.model_dump(include=SANDBOX_FIELDS)),
            env=forwarded | self.config.env,
            grace=1,
            **self.config.model_dump(include=BOUNDARY_FIELDS),
        ).open()
        # The agent's runners never call `cleanup`, and one that works through many tasks must not keep every boundary.
        weakref.finalize(self, self.boundary.close)

    def execute(self, action: dict[str, Any], cwd: str = "", *, timeout: float | None = None) -> dict[str, Any]:
        """Runs the action's command in a new shell. Raises `Submitted` if the model says that it has finished."""
        outcome = run_agent_command(
            self.boundary,
            [*self.config.interpreter, action.get("command", "")],
            cwd=cwd or None,
            timeout=timeout or self.config.timeout,
            max_output=self.config.max_output,
        )
        first_line, _, answer = outcome.output.lstrip().partition("\n")
        problem = outcome.problem
        if outcome.status == 0 and first_line.strip() == SUBMISSION_MARKER:
            if not outcome.truncated:
                details = {"exit_status": "Submitted", "submission": answer}
                raise Submitted({"role": "exit", "content": answer, "extra": details})
            problem = "Nothing was submitted, because the output was too long to keep whole."
        return {"output": outcome.output, "returncode": outcome.status, "exception_info": problem}

    def get_template_vars(self, **extra: Any) -> dict[str, Any]:
        """Returns what the prompts may mention. A sandbox has the host's kernel."""
        return self.config.model_dump() | platform.uname()._asdict() | extra

    def serialize(self) -> dict[str, Any]:
        """Returns this environment's part of the saved trajectory."""
        name = f"{type(self).__module__}.{type(self).__name__}"
        return {"info": {"config": {"environment_type": name, "environment": self.config.model_dump(mode="json")}}}

    def cleanup(self) -> None:
        """Stops everything in the boundary, and returns once it is gone."""
        self.boundary.close()
