"""release-radar with the real pip and npm, against an index and a registry on loopback."""

import json
import os
import re
import shutil
from importlib.util import find_spec
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from fleet.tools.loading import load_function
from tests.support import online
from tests.support.files import write
from tests.support.server import Http, call

TOOLS = online.AGENTS / "release-radar/tools"
VERSIONS = ["1.0.0", "1.2.0", "2.0.0"]
needs_pip = pytest.mark.skipif(not (find_spec("pip") or shutil.which("pip3")), reason="needs pip")


@pytest.fixture(autouse=True)
def registry(serve, monkeypatch, tmp_path):
    """The only place that either client knows of."""

    def answer(seen):
        name = unquote(seen.path).strip("/")
        if name == "simple/lib":
            files = "".join(f'<a href="lib-{each}.tar.gz">x</a>' for each in [*VERSIONS, "3.0rc1"])
            return Http(
                200, f'{files}<a href="lib-4.0.tar.gz" data-yanked="">x</a>', {"Content-Type": "text/html"}
            )
        if name == "@our/kit":
            versions = {each: {"name": name, "version": each} for each in [*VERSIONS, "3.0.0"]}
            return Http(body={"name": name, "dist-tags": {"latest": "2.0.0"}, "versions": versions})
        return Http(404, {})

    server = serve(answer)
    for name in list(os.environ):
        if re.search("^pip_|^npm_|_proxy$", name, re.IGNORECASE):
            monkeypatch.delenv(name)
    settings = {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": f"{server.origin}/simple",
        "PIP_NO_CACHE_DIR": "1",
        "npm_config_registry": server.origin,
        **{f"npm_config_{key}": str(tmp_path / key) for key in ("userconfig", "globalconfig", "cache")},
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    return server


@pytest.fixture
def radar(team):
    def run(files, **arguments):
        write(team.workspace, files)
        return online.use(team, "release-radar", {}, "check_releases", **arguments).content

    return run


@pytest.mark.parametrize(
    ("client", "wanted", "published", "kind"),
    [
        ("pip", "==1.9", "1.9 1.10", "Compatible"),
        ("pip", "==1.0", "1.0.0 2.0rc1", "Current"),
        ("pip", ">=1,<3", "1.0 2.5 3.0", "Breaking"),
        ("pip", ">=1,<2.1", "1.0 2.0 2.1", "Compatible"),
        ("pip", ">=1", "1.0 2.0", "Open range"),
        ("pip", "", "1.0 2.0", "Current"),
        ("pip", "~=0.4.1", "0.4.1 0.5.0", "Breaking"),
        ("pip", "==0.4.1", "0.4.2", "Compatible"),
        ("pip", "==2023.7.22", "2023.7.22 2024.2.2", "Review"),
        ("pip", "==2.0rc1", "1.0 2.0rc1", "Review"),
        ("pip", "==2.0rc1", "2.0rc1 2.0", "Review"),
        ("pip", "==1.0", "1.0 1!1.0", "Breaking"),
        ("npm", "^0.0.3", "0.0.3 0.0.4", "Breaking"),
        ("npm", "~1.2.0", "1.2.0 1.3.0", "Compatible"),
        ("npm", "^1.0.0 || ^2.0.0", "1.0.0 2.1.0", "Current"),
        ("npm", "1.x", "1.0.0 2.0.0", "Breaking"),
    ],
)
def test_an_upgrade_is_judged_by_its_numbers(client, wanted, published, kind):
    dependency = SimpleNamespace(client=client, name="lib", wanted=wanted, file="file")
    releases = SimpleNamespace(versions=published.split(), latest=None)
    assert load_function(TOOLS / "upgrades.py", "judge")(dependency, releases)[0] == kind


@pytest.mark.parametrize(
    ("wanted", "inside", "outside"),
    [
        ("^0.2.3", "0.2.9", "0.3.0"),
        ("^0.0", "0.0.9", "0.1.0"),
        ("~1", "1.9.0", "2.0.0"),
        ("1.2 - 2.3", "2.3.9", "2.4.0"),
        (">= 1.2.3 < 2", "1.2.3", "2.0.0"),
        (">1.2", "1.3.0", "1.2.9"),
        ("*", "9.0.0", "9.0.0-rc.1"),
        ("^1.0.0-beta.2", "1.0.0-beta.10", "1.1.0-beta.3"),
    ],
)
def test_npm_ranges_mean_what_npm_says(wanted, inside, outside):
    allows = load_function(TOOLS / "npm_ranges.py", "allows")
    assert allows(wanted, inside) and not allows(wanted, outside)


@needs_pip
def test_a_run_reports_python_releases_and_ignores_the_projects_index_and_code(team, serve):
    other = serve(lambda seen: Http(404))
    files = {
        "pyproject.toml": "[project]\ndependencies = [\"lib[x]>=1,<2; os_name == 'posix'\"]",
        "requirements.txt": f"\ufeff--index-url {other.url}\r\n-r pins.in\r\n",
        "pins.in": "lib==2.0.0 \\\n  --hash=sha256:00  # why\n-r requirements.txt\n",
        "pip.py": "raise SystemExit('the project ran')",
    }
    write(team.workspace, files)
    ran = online.run(
        team, "release-radar", {}, lambda seen: seen.results[0] if seen.turn else [call("check_releases")]
    )
    assert ran.json["status"] == "done"
    assert ran.json["parts"][0]["output"].splitlines() == [
        "Dependencies: 3 (breaking 1, review 0, compatible 0, open range 0, not checked 1, current 1).",
        "- Breaking: lib <2,>=1 in pyproject.toml, latest 2.0.0 (new major version)",
        "- Not checked: --index-url in requirements.txt: options are not obeyed",
    ]
    assert other.seen == []


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_npm_follows_the_latest_tag_and_ignores_the_projects_settings(radar, team, serve, monkeypatch):
    other = serve(lambda seen: Http(404))
    package = {"dependencies": {"kit": "npm:@our/kit@^1.0.0"}, "devDependencies": {"nobody": "1.0.0"}}
    write(team.workspace, {"bin/npm": "#!/bin/sh\n", ".npmrc": f"@our:registry={other.origin}"})
    (team.workspace / "bin/npm").chmod(0o755)
    monkeypatch.setenv("PATH", str(team.workspace / "bin"), prepend=os.pathsep)
    monkeypatch.chdir(team.workspace)
    said = radar({"package.json": json.dumps(package)})
    assert "- Breaking: @our/kit ^1.0.0 in package.json, latest 2.0.0" in said
    assert "- Not checked: nobody in package.json: npm answered E404" in said
    assert other.seen == []


def test_what_is_no_package_name_is_reported_and_never_looked_up(radar, registry):
    wanted = {"--version": "1", "a.tgz": "1", "../up": "1", "local": "file:../local"}
    files = {
        "package.json": json.dumps({"dependencies": wanted}),
        "pyproject.toml": '[project]\ndependencies = ["--help", "own"]\n[tool.uv.sources]\nown.path = "x"',
        "requirements.txt": f"-r ../outside.txt\n{registry.origin.replace('//', '//me:s3cret@')}/a.whl",
        "web/package.json": "{",
    }
    said = radar(files)
    assert said.startswith("No dependency could be checked.") and "not checked 9," in said
    assert "s3cret" not in said
    assert "not checked 1," in radar({}, path="web")
    assert registry.seen == []


def test_a_missing_client_or_manifest_is_named(radar, monkeypatch):
    assert "There is no pyproject.toml" in radar({})
    monkeypatch.setenv("PATH", "")
    assert "install Node.js" in radar({"package.json": '{"dependencies": {"kit": "1"}}'})
