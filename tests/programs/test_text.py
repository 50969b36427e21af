"""Programs behind the gate and inside their policy, on the `text` protocol."""

import json
import os
import signal
from pathlib import Path

import pytest

from fleet.workspace.sandbox import landlock
from tests.support.files import write
from tests.support.killing import begin
from tests.support.outside import until
from tests.support.programs import needs_bubblewrap, program, stored
from tests.support.server import Http
from tests.support.team import by_id, endings, part, tagged

pytestmark = needs_bubblewrap


def test_a_wrong_change_is_retried_with_the_verdict_and_no_model_or_key_is_needed(team):
    write(team.workspace, {"calc.py": "X = 1\n", "AGENTS.md": "Use spaces."})
    write(team.home, {"agents/fleet.yaml": "models: {default: 'anthropic:claude-sonnet-4-5'}"})
    script = """
        assert task.startswith("coder") and "Do the job." in task and "Use spaces." in task
        assert Path("calc.py").read_text() == "X = 1\\n"
        Path("calc.py").write_text("X = 2\\n" if "<verdict>" in task else "X = 3\\n")
        print("All tests pass.")
    """
    program(team, script, checks=[{"run": "grep 2 calc.py"}])

    ran = team.run("--agent", "coder", "--budget", "tokens=1000")

    [done] = ran.json["parts"]
    assert (ran.code, done["attempts"], done["output"]) == (0, 2, "All tests pass.")
    assert (team.workspace / "calc.py").read_text() == "X = 2\n"
    assert (done["usage"]["calls"], done["usage"]["usd"], done["usage"]["tokens_unknown"]) == (2, None, True)
    assert "2 calls, tokens unknown, price unknown" in team.fleet("show").out
    assert "no budget counts that" in ran.err


def test_it_gets_what_its_policy_names_and_nothing_else(team, tmp_path, serve):
    granted, other = serve(lambda _: Http(body="granted")), serve(lambda _: Http())
    user = write(
        tmp_path / "user", {".tool/a b.json": "settings", ".tool/node_modules/x": "", "diary": "hush"}
    )
    (user / ".tool/link").symlink_to(user / "diary")
    write(team.workspace, {".env": "A=hush", "src/a": ""})
    team.settings(project={"env": {"FOR_COMMANDS": "hush"}})
    script = f"""
        import json
        from urllib.request import urlopen
        def attempt(work):
            try:
                return str(work())
            except OSError as error:
                return type(error).__name__
        home = Path.home()
        files = {str(user / "diary")!r}, ".env", {str(team.home / "agents/coder/rubric.yaml")!r}
        print(json.dumps({{
            "home": sorted(str(each.relative_to(home)) for each in home.rglob("*") if each.is_file()),
            "read": [attempt(Path(each).read_text) for each in files],
            "env": [os.environ.get(name) for name in ("MODE", "OTHER", "FOR_COMMANDS", "FLEET_HOME")],
            "web": [attempt(lambda: urlopen(url).read()) for url in {[granted.url, other.url]}],
        }}))
        (home / ".tool/a b.json").write_text("changed")
    """
    hosts = [granted.origin.removeprefix("http://")]
    program(team, script, policy={"env": ["MODE", "UNSET"], "read": ["~/.tool", "~/.gone"], "hosts": hosts})

    [done] = team.run("--agent", "coder", env={"HOME": str(user), "MODE": "fast", "OTHER": "hush"}).json[
        "parts"
    ]

    assert json.loads(done["output"]) == {
        "home": [".tool/a b.json"],
        "read": ["FileNotFoundError"] * 3,
        "env": ["fast", None, None, None],
        "web": ["b'granted'", "HTTPError"],
    }
    assert (done["refused_hosts"], other.seen) == ([other.origin.removeprefix("http://")], [])
    assert (user / ".tool/a b.json").read_text() == "settings"


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_variable_of_the_project_has_the_value_that_the_checks_get(team, sandbox):
    if sandbox == "landlock" and landlock.problem():
        pytest.skip("this machine has no Landlock")
    write(team.workspace, {"data/a.txt": "rows"})
    team.settings(
        sandbox=sandbox, project={"env": {"DATABASE": "test", "DATA": str(team.workspace / "data")}}
    )
    script = "print(os.environ['DATABASE'], Path(os.environ['DATA'], 'a.txt').read_text())"
    program(team, script, policy={"env": ["DATABASE", "DATA"]})

    [done] = team.run("--agent", "coder", env={"DATABASE": "live"}).json["parts"]

    assert done["output"] == "test rows", done


def test_a_granted_key_in_the_patch_fails_the_attempt_and_is_stored_nowhere(team, tmp_path):
    key, login, renewed = (
        "planted-Variable-0123456789",
        "planted-login-9876543210",
        "planted-renewed-55555555",
    )
    user = write(tmp_path / "user", {".tool/auth.json": json.dumps({"tokens": {"refresh_token": login}})})
    write(team.workspace, {"old.txt": "old\n"})
    script = """
        import base64, json
        file = Path.home() / ".tool/auth.json"
        key, login = os.environ["VENDOR"], json.loads(file.read_text())["tokens"]["refresh_token"]
        renewed = "planted-renewed-" + "5" * 8
        file.write_text(json.dumps({"refresh_token": renewed}))
        Path("old.txt").write_text(key)
        Path("login.txt").write_bytes(base64.b64encode(login.encode()))
        Path("wide.txt").write_text(renewed, "utf-16")
        Path(f"{key}.txt").touch()
        Path("fine.txt").write_text("fine\\n")
        print(key, login, renewed)
    """
    program(
        team, script, policy={"env": ["VENDOR"], "read": ["~/.tool"]}, limits={"attempts": 2}, retry="keep"
    )

    ran = team.run("--agent", "coder", env={"HOME": str(user), "VENDOR": key})

    [parked] = ran.json["parts"]
    assert (parked["reason"], parked["attempts"]) == ("failed_grading", 2)
    assert "(~/.tool/auth.json, VENDOR)" in parked["detail"]
    dropped = {each["path"] for each in parked["dropped"]}
    assert dropped == {"old.txt", "login.txt", "wide.txt", "[redacted:VENDOR].txt"}
    patch = Path(parked["patch"]).read_text()
    assert (patch.count("diff --git"), "+fine" in patch) == (1, True)
    everything = stored(team) + (ran.out + ran.err).encode()
    assert b"[redacted:VENDOR] [redacted:~/.tool/auth.json]" in everything
    assert [each for each in (key, login, renewed) if each.encode() in everything] == []
    assert [each.name for each in team.workspace.iterdir()] == ["old.txt"]


def test_each_way_to_fail_parks_its_part_with_the_cause(team):
    scripts = {
        "hangs": "time.sleep(600)",
        "crashes": "Path('half').write_text('x'); sys.exit('out of luck')",
        "dies": "os.kill(os.getpid(), 11)",
        "floods": "while True: print('x' * 1000)",
        "shouts": "while True: sys.stderr.write('x' * 100_000)",
        "mute": "",
        "strays": "Path('outside').write_text('x'); print('Done.')",
    }
    for name, script in scripts.items():
        limits = {"attempts": 1, "minutes": 0.01 if name == "hangs" else 5}
        program(team, script, name=name, limits=limits, policy={"paths": ["src/**"], "env": ["UNSET"]})
    team.plans(*(part(name, name, name) for name in scripts))

    parts = by_id(team.run().json)

    for name, reason, cause in [
        ("hangs", "limit", "python3 gave no answer within its limit of 0.01 minutes"),
        (
            "crashes",
            "agent_error",
            "exited with code 1. Its stderr ends: out of luck (Of what it is granted, UNSET",
        ),
        ("dies", "agent_error", "was killed by SIGSEGV"),
        ("floods", "agent_error", "flooded stdout"),
        ("shouts", "agent_error", "flooded stderr"),
        ("mute", "failed_grading", "The reply was empty"),
        ("strays", "failed_grading", "write paths"),
    ]:
        assert (parts[name]["reason"], cause in parts[name]["detail"]) == (reason, True), parts[name]
    assert "half" in Path(parts["crashes"]["patch"]).read_text()
    assert list(team.workspace.iterdir()) == []


def test_the_grader_is_told_that_its_words_are_claims_and_a_graph_can_call_it(team):
    program(
        team, "Path('a').write_text('new'); print('I ran the tests.')", rubric={"criteria": {"right": "Yes."}}
    )
    graph = "state: {said: {}}\noutput: '{{ said }}'\nnodes: {fix: {agent: coder, gated: true, writes: said}}"
    team.agent("pipeline", subagents=["coder"], files={"graph.yaml": graph})

    ran = team.run("--agent", "pipeline")

    assert ran.code == 0, ran.err
    first = team.seen("eval-grader")[0]
    assert "the program's own claim" in first.text and "+new" in tagged(first, "diff")
    assert (team.workspace / "a").read_text() == "new"


def processes_with(word):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [file] if word.encode() in file.read_bytes() else []
        except OSError:
            continue
    return found


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_stopping_fleet_ends_every_process_and_a_resume_starts_afresh(team, tmp_path, serve, how):
    server, mark = serve(lambda seen: Http(body=str(len(server.seen)))), f"child-of-{tmp_path}"
    script = f"""
        import subprocess, urllib.request
        assert not Path("half").exists()
        Path("half").touch()
        subprocess.Popen(["sh", "-c", "sleep 600; :", {mark!r}], start_new_session=True)
        if urllib.request.urlopen({server.url!r}, os.environ["HOME"].encode()).read() == b"1":
            time.sleep(600)
        print("Done.")
    """
    program(team, script, policy={"hosts": [server.origin.removeprefix("http://")]})

    with begin(team, "run", "Do it.", "--agent", "coder") as command:
        until(lambda: server.seen and processes_with(mark))
        os.kill(command.process.pid, how)
        command.process.join(60)
        until(lambda: not processes_with(mark) and not os.path.exists(server.seen[0].raw))

    resumed = team.fleet("resume", "--json").json
    assert (endings(resumed), resumed["usage"]["calls"]) == ({"a": "accepted"}, 2)
    assert processes_with(mark) == []


def test_a_run_does_not_start_if_its_program_cannot(team, tmp_path):
    user = write(tmp_path / "user", {".tool/big": b"x" * (20 * 2**20 + 1)})

    def refusal():
        ran = team.run("--agent", "coder", env={"HOME": str(user)})
        assert (ran.code, list(team.home.glob("state/runs/*"))) == (2, [])
        return ran.err

    program(team, "", policy={"read": ["~/.tool"]})
    assert "With ~/.tool, `read` passes its limit" in refusal()
    program(team, "", policy={"hosts": ["127.0.0.1:1"]})
    team.settings(sandbox="none")
    assert "cannot enforce that" in refusal()
    team.agent("coder", program={"command": "no-such-program acp", "protocol": "acp"})
    assert 'needs the program "no-such-program"' in refusal()


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_command_may_name_its_own_script_but_grants_no_other_file(team, tmp_path, sandbox):
    if sandbox == "landlock" and landlock.problem():
        pytest.skip("this machine has no landlock")
    team.settings(sandbox=sandbox)
    diary = write(tmp_path / "user", {"diary": "hush"}) / "diary"
    files = {"my run.sh": '#!/bin/sh\ncat "$1" "$2" > seen.txt\ntrue\n', "notes": "mine"}
    command = {"command": ["./my run.sh", "notes", str(diary)], "protocol": "text"}
    team.agent("coder", rubric={"checks": [{"run": "true"}]}, files=files, program=command)
    (team.home / "agents/coder/my run.sh").chmod(0o755)

    assert team.run("--agent", "coder").code == 0
    assert (team.workspace / "seen.txt").read_text() == "mine"
