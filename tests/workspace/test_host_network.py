"""Network by host. Every server here is the test's own, on loopback."""

import json

import pytest

from fleet.workspace.sandbox.backends import NoSandbox, sandbox_name
from tests.support.files import write
from tests.support.programs import needs_bubblewrap
from tests.support.server import Http, call
from tests.support.team import turns
from tests.workspace.places import in_loop, opened

CLIENT = r"""
import http.client, http.server, json, os, socket, sys, threading

granted, other = sys.argv[1:]
proxy = os.environ["HTTPS_PROXY"].removeprefix("http://")

def answer(connection, method, target, **options):
    try:
        connection.request(method, target, **options)
        response = connection.getresponse()
        return f"{response.status} {response.read().decode().strip()}"
    except OSError as error:
        return str(error)

def plain(host, method="GET", **options):
    return answer(http.client.HTTPConnection(proxy), method, f"http://{host}/a%20b?c", **options)

def tunnel(host):
    connection = http.client.HTTPConnection(proxy)
    connection.set_tunnel(host)
    return answer(connection, "GET", "/")

def direct(host):
    return answer(http.client.HTTPConnection(host), "GET", "/")

def raw(data):
    with socket.create_connection(proxy.split(":")) as connection:
        connection.sendall(data)
        return connection.recv(12).decode()

own = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
http.server.SimpleHTTPRequestHandler.log_message = lambda *_: None
threading.Thread(target=own.serve_forever, daemon=True).start()
reused = http.client.HTTPConnection(proxy)
print(json.dumps({
    "granted": [way(granted) for way in (plain, tunnel, direct)],
    "other": [way(other) for way in (plain, tunnel, direct)],
    "reused": [answer(reused, "GET", f"http://{host}/")[:3] for host in (granted, other, granted)],
    "upload": plain(granted, "POST", body=b"x" * 3_000_000, headers={"Host": other}),
    "refused upload": plain(other, "POST", body=b"x" * 3_000_000)[:3],
    "own": plain(f"localhost:{own.server_port}")[:3],
    "bad": [raw(line + b"\r\n\r\n") for line in (b"\xff", b"GET / HTTP/1.1", b"CONNECT :x HTTP/1.1")],
}))
"""


def host(server):
    return server.origin.removeprefix("http://")


@needs_bubblewrap
@in_loop
async def test_a_granted_port_is_reached_in_every_way_and_another_in_none(tmp_path, serve):
    granted, other = serve(lambda seen: Http(body=f"got {len(seen.raw)}")), serve(lambda _: Http())
    workspace = opened(write(tmp_path / "p", {"client.py": CLIENT}))

    ran = await workspace.run(f"python client.py {host(granted)} {host(other)}", network=(host(granted),))

    printed, note = ran.output.split("\n\n")
    found = json.loads(printed)
    refusal = f"403 Fleet refused {host(other)}: it is not among the hosts that the policy allows"
    assert found["granted"] == ["200 got 0"] * 3
    assert found["other"][:2] == [f"{refusal}.", f"Tunnel connection failed: {refusal}"]
    assert "Connection refused" in found["other"][2]
    assert (found["reused"], found["refused upload"]) == (["200", "403", "200"], "403")
    assert (found["upload"], found["own"]) == ("200 got 3000000", "404")
    assert found["bad"] == ["HTTP/1.1 400"] * 3
    assert other.seen == []
    assert (granted.seen[0].path, granted.seen[-1].headers["host"]) == ("/a%20b?c", host(granted))
    assert ran.refused_hosts == (host(other),)
    assert note == f"[sandbox] Refused hosts: {host(other)}. The policy allows only {host(granted)}."


@needs_bubblewrap
@in_loop
async def test_a_private_address_needs_its_name_in_full(tmp_path, serve):
    server, workspace = serve(lambda _: Http(body="here")), opened(tmp_path / "p")
    fetch = "python -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read())' "

    under_a_wildcard = await workspace.run(fetch + server.origin, network=("*.0.0.1",))
    assert "it is a private address" in under_a_wildcard.output
    assert (under_a_wildcard.refused_hosts, server.seen) == ((host(server),), [])

    by_name = await workspace.run(f"{fetch} http://localhost:{server.server_port}", network=("localhost",))
    assert by_name.output == "b'here'\n"


@pytest.mark.parametrize("sandbox", ["landlock", "none"])
@in_loop
async def test_a_sandbox_that_cannot_enforce_the_list_runs_nothing(tmp_path, sandbox):
    try:
        sandbox_name(sandbox)
    except NoSandbox:
        pytest.skip(f"this machine has no {sandbox}")
    copy = await opened(tmp_path / "p", sandbox=sandbox).fork("a")

    with pytest.raises(NoSandbox, match=f"{sandbox}.* cannot enforce that.* It takes bubblewrap"):
        await copy.run("touch ran", network=("127.0.0.1:1",))

    assert await copy.changes() == ()


@needs_bubblewrap
def test_bash_tells_the_agent_and_the_report_what_was_refused(team, serve):
    granted, other = serve(lambda _: Http(body="a package")), serve(lambda _: Http())
    fetch = "python -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read())'"
    script = turns([call("bash", command=f"{fetch} {granted.origin}; {fetch} {other.origin}; true")], "Done.")
    team.agent("coder", script, tools={"bash": {"network": [host(granted)]}})

    ran = team.run("--agent", "coder")

    first, last = team.seen("coder")
    assert f"Only these hosts are allowed: {host(granted)}" in first.raw.decode()
    assert "a package" in last.results[0] and f"Refused hosts: {host(other)}." in last.results[0]
    assert (ran.code, ran.json["parts"][0]["refused_hosts"], other.seen) == (0, [host(other)], [])
    assert f"Hosts that its policy refused: `{host(other)}`" in team.fleet("show").out


def test_the_doctor_says_when_the_sandbox_cannot_enforce_a_list(team):
    team.settings(sandbox="none")
    team.agent("writer", tools={"bash": {"network": ["127.0.0.1:1"]}})

    [found] = [each for each in team.fleet("doctor", "--json").json["findings"] if each["name"] == "writer"]

    assert found["status"] == "miss" and "cannot enforce that" in found["details"][0]
