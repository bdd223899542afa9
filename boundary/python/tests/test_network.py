"""Checks the filtered network through both APIs. Every connection stays on a loopback, and no name is looked up."""

import asyncio
import dataclasses
import json
import os
import socket
import socketserver
import subprocess
import sys
import threading
import time

import pytest

import boundary
from boundary import AllowedTraffic, BoundaryError, ForwardedHostPort, PublishedPort, Sandbox, aio
from conftest import LIVENESS_LIMIT

pytestmark = pytest.mark.usefixtures("requires_sandbox")

# The sandbox hides a virtual environment that lies in a home or in /tmp.
PYTHON = os.path.realpath(sys.executable)
SANDBOX_PORT = 3000
SANDBOX_SERVER = f"""
import socket
server = socket.socket()
server.bind(("127.0.0.1", {SANDBOX_PORT}))
server.listen()
print("ready", flush=True)
while True:
    with server.accept()[0] as client:
        client.sendall(b"from the sandbox")
"""


class Greeter(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"hello " + self.rfile.readline())


@pytest.fixture
def host_server():
    """Returns the port of a server on the host's loopback, which greets the line that it is sent."""
    with socketserver.TCPServer(("127.0.0.1", 0), Greeter) as server:
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        yield server.server_address[1]
        server.shutdown()
        thread.join()


@pytest.fixture
def box(tmp_path):
    with boundary.Boundary(sandbox=Sandbox(net="filtered"), cwd=tmp_path, exec_timeout=LIVENESS_LIMIT) as box:
        yield box


def greeting_client(port):
    return ["bash", "-c", f"exec 3<>/dev/tcp/127.0.0.1/{port} && echo you >&3 && cat <&3"]


def read_from_host_port(port):
    with socket.create_connection(("127.0.0.1", port), LIVENESS_LIMIT) as client, client.makefile("rb") as stream:
        return stream.read()


def test_a_run_reaches_a_host_port_and_reports_the_traffic(host_server, tmp_path):
    sandbox = Sandbox(host_port=[f"{SANDBOX_PORT}:{host_server}"])
    result = boundary.run(greeting_client(SANDBOX_PORT), sandbox=sandbox, cwd=tmp_path, timeout=LIVENESS_LIMIT)
    assert result.stdout == b"hello you\n"
    traffic = AllowedTraffic("localhost", host_server, connections=1, bytes_sent=4, bytes_received=10)
    assert result.report.network == boundary.NetworkReport([traffic], 0, [], 0, gateway_lost=False)


def test_the_keywords_set_the_first_rules_and_ports(host_server, tmp_path):
    sandbox = Sandbox(
        allow_host=["example.org", "192.0.2.0/24:22"],
        deny_host="a.example.org",
        publish=SANDBOX_PORT,
        host_port=[host_server],
    )
    with boundary.Boundary(sandbox=sandbox, cwd=tmp_path) as box:
        status = box.network.show()
    assert sorted(status.allow_host) == ["192.0.2.0/24:22", "example.org:80,443"]
    assert status.deny_host == ["a.example.org:*"]
    assert [(published.address, published.port) for published in status.published] == [("127.0.0.1", SANDBOX_PORT)]
    assert status.host_ports == [ForwardedHostPort(port=host_server, host_port=host_server)]
    assert box.report.network == boundary.NetworkReport([], 0, [], 0, gateway_lost=False)


def test_the_status_has_every_field_that_the_program_prints(box):
    status = box.network.allow("example.org")
    printed = subprocess.check_output([boundary.executable(), "net", "--json", "--state", box.state])
    assert dataclasses.asdict(status) == json.loads(printed)


def test_rules_are_added_and_taken_back(box):
    assert box.network.allow("example.org", "example.org:22").allow_host == ["example.org:22,80,443"]
    assert box.network.revoke("example.org:80").allow_host == ["example.org:22,443"]
    assert box.network.deny("*.example.org").deny_host == ["*.example.org:*"]
    assert box.network.undeny("*.example.org").deny_host == []


def test_a_published_port_works_until_it_is_unpublished(box):
    server = box.spawn([PYTHON, "-c", SANDBOX_SERVER])
    assert server.stdout.readline(LIVENESS_LIMIT) == b"ready\n"
    other_port = box.network.publish(SANDBOX_PORT + 1)
    port = box.network.publish(SANDBOX_PORT)
    assert read_from_host_port(port) == b"from the sandbox"
    assert box.network.publish(SANDBOX_PORT) == port

    assert box.network.unpublish(SANDBOX_PORT).published == [PublishedPort("127.0.0.1", other_port, SANDBOX_PORT + 1)]
    with pytest.raises(ConnectionRefusedError):
        read_from_host_port(port)
    assert box.network.publish(SANDBOX_PORT, host_port=port) == port
    assert read_from_host_port(port) == b"from the sandbox"


def test_a_host_port_works_until_it_is_revoked(box, host_server):
    assert b"refused" in box.exec(greeting_client(host_server), env={"LC_ALL": "C"}).stderr
    box.network.add_host_port(host_server)
    result = box.exec(greeting_client(host_server))
    assert (result.stdout, result.report.network) == (b"hello you\n", None)
    assert box.network.revoke_host_port(host_server).host_ports == []
    assert b"refused" in box.exec(greeting_client(host_server), env={"LC_ALL": "C"}).stderr


def test_the_events_have_the_first_of_each(box, host_server):
    began = time.monotonic()
    port = box.network.publish(SANDBOX_PORT)
    box.network.add_host_port(host_server)
    for _ in range(2):
        box.exec(greeting_client(host_server), check=True)
    published, allowed = box.network.events()
    assert (published.event, published.host_port, published.port) == ("port_published", port, SANDBOX_PORT)
    assert (allowed.event, allowed.host, allowed.port) == ("network_allowed", "localhost", host_server)
    assert began < published.time < allowed.time < time.monotonic()


def test_a_refused_change_names_the_cure_and_changes_nothing(box, host_server):
    with pytest.raises(BoundaryError, match=r"write example\.org$"):
        box.network.allow("a.example.org", "https://example.org/path")
    with pytest.raises(BoundaryError, match="no allowance is written like that"):
        box.network.revoke("example.org")
    with pytest.raises(BoundaryError, match="that port is taken"):
        box.network.publish(SANDBOX_PORT, host_port=host_server)
    with pytest.raises(TypeError, match="allow_host"):
        box.network.allow(["example.org"])
    status = box.network.show()
    assert (status.allow_host, status.published) == ([], [])


def test_an_allowance_for_the_loopback_is_a_warning(box):
    with pytest.warns(boundary.BoundaryWarning, match="--host-port"):
        box.network.allow("localhost:8000")


def test_a_boundary_without_a_filtered_network_or_a_closed_one_says_so(tmp_path):
    with (
        boundary.Boundary(sandbox=True, cwd=tmp_path) as box,
        pytest.raises(BoundaryError, match="has no filtered network"),
    ):
        box.network.show()
    with pytest.raises(BoundaryError, match="not open"):
        box.network.show()


@pytest.mark.anyio
async def test_the_same_calls_can_be_awaited(host_server, tmp_path):
    async with aio.Boundary(sandbox=Sandbox(net="filtered"), cwd=tmp_path, exec_timeout=LIVENESS_LIMIT) as box:
        server = await box.spawn([PYTHON, "-c", SANDBOX_SERVER])
        assert await server.stdout.readline() == b"ready\n"
        port, _ = await asyncio.gather(
            box.network.publish(SANDBOX_PORT), box.network.add_host_port(host_server, port=80)
        )
        assert await asyncio.to_thread(read_from_host_port, port) == b"from the sandbox"
        assert (await box.exec(greeting_client(80))).stdout == b"hello you\n"
        assert [event.event for event in await box.network.events()] == ["port_published", "network_allowed"]
        with pytest.raises(BoundaryError, match="not published"):
            await box.network.unpublish(SANDBOX_PORT + 1)
    assert box.report.network.allowed == [AllowedTraffic("localhost", host_server, 1, 4, 10)]
