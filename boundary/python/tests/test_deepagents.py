"""Checks the back end for deepagents, by itself and under an agent whose model is scripted."""

import os
import uuid

import pytest
from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

import boundary
from boundary.deepagents import BoundarySandbox
from conftest import LIVENESS_LIMIT


@pytest.fixture(autouse=True)
def send_no_traces(monkeypatch):
    """LangChain uploads each run if the developer's variables say so."""
    for name in list(os.environ):
        if name.startswith(("LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def box(tmp_path_factory, requires_sandbox):
    # Nearly every call starts `python3`, and a version manager's wrapper for that would take most of the time.
    env = {"PATH": "/usr/bin:/bin:" + os.environ["PATH"]}
    with boundary.Boundary(sandbox=True, cwd=tmp_path_factory.mktemp("work"), env=env) as box:
        yield box


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def call(tool, **arguments):
    return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": uuid.uuid4().hex}])


def answers_to(box, *calls):
    """Has an agent make these calls of its tools, and returns what each told the model."""
    model = ScriptedModel(messages=iter([*calls, AIMessage("Done.")]))
    agent = create_deep_agent(model=model, backend=BoundarySandbox(box))
    messages = agent.invoke({"messages": [("user", "Begin.")]})["messages"]
    assert messages[-1].text == "Done."
    return [message.text for message in messages if message.type == "tool"]


def test_an_agent_writes_replaces_edits_and_runs_a_script(box, tmp_path):
    path = str(tmp_path / "answer.sh")
    *_, output = answers_to(
        box,
        call("write_file", file_path=path, content="a first draft"),
        call("write_file", file_path=path, content="echo $((6 + 7))\n"),
        call("edit_file", file_path=path, old_string="+", new_string="*"),
        call("execute", command=f"sh {path}"),
    )
    assert output.startswith("42\n")
    assert box.read_file(path) == b"echo $((6 * 7))\n"
    assert not os.path.exists(path)


def test_an_agent_finds_reads_and_deletes_files(box):
    box.write_file("/tmp/tree/folder.txt/note.txt", "a needle\n")
    listed, matched, found, content, _ = answers_to(
        box,
        call("ls", path="/tmp/tree"),
        call("glob", pattern="*.txt", path="/tmp/tree"),
        call("grep", pattern="needle", path="/tmp/tree"),
        call("read_file", file_path="/tmp/tree/folder.txt/note.txt"),
        call("delete", file_path="/tmp/tree/folder.txt"),
    )
    assert "/tmp/tree/folder.txt" in listed and "note.txt" in found and "a needle" in content
    # The agent's rules for paths apply only to absolute ones.
    assert matched == str(["/tmp/tree/folder.txt/note.txt"])
    assert box.exec(["ls", "/tmp/tree"], check=True).stdout == b""


def test_a_commands_failure_is_told_to_the_model(box):
    sandbox = BoundarySandbox(box, timeout=0.2, max_output=1000)
    late = sandbox.execute("sleep 600")
    assert late.exit_code == 124 and "timeout" in late.output
    assert sandbox.execute("seq 10000", timeout=0).truncated
    assert sandbox.execute("echo \0").exit_code == 126
    assert sandbox.execute("#" * (8 << 20)).exit_code == 126
    joined = sandbox.execute("echo a; echo b >&2; [[ c ]] && exit 3", timeout=LIVENESS_LIMIT)
    assert (joined.output, joined.exit_code) == ("a\nb\n", 3)


def test_a_server_outlives_the_command_that_started_it(box):
    sandbox = BoundarySandbox(box)
    pid = sandbox.execute("sleep 600 & echo $!").output.strip()
    assert sandbox.execute(f"kill {pid}").exit_code == 0


def test_one_files_failure_spares_the_others(box):
    sandbox = BoundarySandbox(box, max_download=3)
    uploads = sandbox.upload_files([("/usr/new", b""), ("/tmp/\0", b""), ("/tmp/long", b"1234"), ("/tmp/short", b"1")])
    assert [upload.error for upload in uploads] == ["permission_denied", "invalid_path", None, None]
    long, short = sandbox.download_files(["/tmp/long", "/tmp/short"])
    assert "larger than 3 bytes" in long.error and short.content == b"1"


def test_a_boundary_that_is_gone_raises(requires_sandbox, tmp_path):
    with boundary.Boundary(sandbox=True, cwd=tmp_path) as box:
        sandbox = BoundarySandbox(box)
    with pytest.raises(boundary.BoundaryError):
        sandbox.execute("true")
