"""Checks that the keywords keep up with the program's flags and the policy file's keys."""

import dataclasses
import json
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import pytest

import boundary
from boundary._command_line import run_invocation
from boundary._options import BoundaryOptions, ExecOptions, RunOptions

POLICY_SCHEMA = Path(__file__).parents[2] / "schemas/policy.schema.json"

# Each of these flags deliberately has no keyword, for the reason given.
FLAGS_WITHOUT_KEYWORD = {
    "clear-env": "the client passes it itself, for `env`",
    "detach": "`Boundary` passes it itself, and `spawn` makes background jobs",
    "env-prefix": "the client passes it itself, for `env`",
    "heartbeat": "its lines would be mixed into the captured stderr",
    "help": "it runs no command",
    "id-file": "`spawn` passes it itself",
    "keep-fd": "the client passes no descriptors besides the three standard streams",
    "name": "it is a parameter of `Boundary` itself",
    "preserve-status": "the report has the command's own status",
    "quiet": "the client turns the program's warnings into Python's",
    "report": "the client passes it itself",
    "state": "the client passes it itself",
    "stop-delay": "a Python caller can wait before it asks for the stop",
    "stop-file": "the client stops commands with it",
    "stop-on": "the client stops commands by a file, and not by a signal",
    "unset-env": "a Python caller leaves the name out of `env`",
    "stop-with-parent": "the client passes it itself",
    "verbose": "its lines would be mixed into the captured stderr; `events` records the same steps",
}
FLAGS_OF_RUN_WITHOUT_KEYWORD = {"exec-timeout": "nothing can exec into a `run` that has no state folder"}
POLICY_KEYS_WITHOUT_KEYWORD = {
    "keep-fd": FLAGS_WITHOUT_KEYWORD["keep-fd"],
    "version": "it describes the file, and not the sandbox",
}
CURE = "add a keyword to _options.py, or list it in this file with the reason why it has none"


def flags_in_help(subcommand):
    help_text = subprocess.check_output([boundary.executable(), subcommand, "--help"], text=True)
    return set(re.findall(r"^ {2,6}(?:-\w, )?--([a-z0-9-]+)", help_text, re.MULTILINE))


def flags_with_keyword(declaration):
    keywords = set(declaration.__annotations__) - {"stderr"}
    if "sandbox" in keywords:
        # `mode` is the value of `--sandbox`, and no flag of its own.
        keywords |= {field.name for field in dataclasses.fields(boundary.Sandbox)} - {"mode"}
    return {keyword.replace("_", "-") for keyword in keywords}


def policy_keys():
    return set(json.loads(POLICY_SCHEMA.read_text())["properties"])


@pytest.mark.parametrize(
    ("subcommand", "declaration"), [("run", RunOptions), ("hold", BoundaryOptions), ("exec", ExecOptions)]
)
def test_the_keywords_match_the_flags(subcommand, declaration):
    expected = flags_in_help(subcommand) - FLAGS_WITHOUT_KEYWORD.keys()
    if subcommand == "run":
        expected -= FLAGS_OF_RUN_WITHOUT_KEYWORD.keys()
    declared = flags_with_keyword(declaration)
    assert not expected - declared, CURE
    assert not declared - expected, "these keywords have no flag, or their flag is listed as having no keyword"


def test_every_policy_key_has_a_keyword():
    assert not policy_keys() - POLICY_KEYS_WITHOUT_KEYWORD.keys() - flags_with_keyword(RunOptions), CURE


def test_the_lists_of_exceptions_name_only_what_exists():
    assert FLAGS_WITHOUT_KEYWORD.keys() <= flags_in_help("run") | flags_in_help("hold") | flags_in_help("exec")
    assert FLAGS_OF_RUN_WITHOUT_KEYWORD.keys() <= flags_in_help("run")
    assert POLICY_KEYS_WITHOUT_KEYWORD.keys() <= policy_keys()


@dataclasses.dataclass(frozen=True, kw_only=True)
class SandboxWithNewOptions(boundary.Sandbox):
    a_switch: bool = False
    a_number: int | None = None
    a_list: Sequence[int] = ()
    a_table: Mapping[str, str] | None = None


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, []),
        ({"a_switch": True}, ["--a-switch"]),
        ({"a_number": 0}, ["--a-number=0"]),
        ({"a_list": [80, 443]}, ["--a-list=80", "--a-list=443"]),
        ({"a_table": {"A": "b=c"}}, ["--a-table=A=b=c"]),
        ({"write": "/tmp"}, ["--write=/tmp"]),
        ({"write": Path("/tmp")}, ["--write=/tmp"]),
    ],
)
def test_declaring_an_option_is_enough_to_pass_it(options, flags):
    invocation = run_invocation({"sandbox": SandboxWithNewOptions(**options)})
    assert invocation.flags == ["--quiet", "--sandbox", *flags]
