"""A redaction marker never reaches a user's file, and a kept patch applies."""

import base64
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.store.secrets import Secrets
from fleet.workspace.markers import UnknownMarker, restore_keys
from tests.support.files import write
from tests.support.server import call
from tests.support.team import by_id, part, turns
from tests.workspace.places import committed, git

KEY = "sk-0a1b2c3d4e5f6g7h8i9j0k1l2m"
MARKER = "[redacted:SHOP_KEY]"
PEM = f"-----BEGIN KEY-----\n{'QUJD' * 16}\n-----END KEY-----"
ENCODED = base64.b64encode(KEY.encode()).decode()
CALC = f'NAME = "Acme Shop"\nPEM = """{PEM}"""\nBASIC = "{ENCODED}"\nKEY = "{KEY}"\nSUM = 2 - 2\n'
FIXED = CALC.replace("2 - 2", "2 + 2")
PRINTER = '''
import sys
from fleet import tool

@tool(effect="read")
def chatter(ctx) -> str:
    """Print the key."""
    print("out", ctx.key("SHOP_KEY"))
    print("err", ctx.key("SHOP_KEY"), file=sys.stderr)
    return "printed"
'''


@pytest.fixture
def shop(team):
    write(team.home, {".env": f'APP_NAME="Acme Shop"\nSHOP_KEY={KEY}\nSIGNING_KEY="{PEM}"\n'})
    write(team.workspace, {"calc.py": CALC})
    team.plans(part("a", "coder", "Fix the sum."))
    return team


def rewriting(answer):
    """A coder that reads the file, and writes back what it was shown with one fix."""

    def script(seen):
        if seen.turn == 1:
            shown = re.sub(r"(?m)^ *\d+\t", "", seen.results[0]).rstrip("\n") + "\n"
            return [call("write_file", path="calc.py", content=shown.replace("2 - 2", "2 + 2"))]
        return answer if seen.turn else [call("read_file", path="calc.py")]

    return script


def test_only_the_fix_lands_when_a_file_with_keys_is_written_back(shop):
    shop.agent("coder", rewriting("good"), tools=["read_file", "write_file"])

    assert shop.run().code == 0

    assert (shop.workspace / "calc.py").read_text() == FIXED
    assert "Acme Shop" in shop.seen("coder")[1].results[0]
    assert not any(sign in seen.raw for seen in shop.server.seen for sign in (KEY.encode(), b"QUJDQUJD"))


def test_edits_and_commands_may_write_a_marker_only_where_its_key_was(shop):
    write(shop.workspace, {"wide.txt": f"{KEY} old".encode("utf-16"), "old.py": f"{KEY}\n", "theft.txt": ""})
    calls = [
        call("edit_file", path="calc.py", old=f'{MARKER}"\nSUM = 2 - 2', new=f'{MARKER}"\nSUM = 2 + 2'),
        call("edit_file", path="wide.txt", old=f"{MARKER} old", new=f"{MARKER} new"),
        call("bash", command="mv old.py new.py"),
        call("bash", command=f"echo 'x = {MARKER}' > new.py; echo '{MARKER}' > theft.txt"),
        call("bash", command="rev theft.txt"),
    ]
    shop.agent("coder", turns(calls, "good"), tools=["edit_file", "bash"])

    (dropped,) = by_id(shop.run().json)["a"]["dropped"]

    assert (shop.workspace / "calc.py").read_text() == FIXED
    assert (shop.workspace / "wide.txt").read_text("utf-16") == f"{KEY} new"
    assert (shop.workspace / "new.py").read_text() == f"x = {KEY}\n"
    assert dropped["path"] == "theft.txt" and not (shop.workspace / "theft.txt").read_text()
    assert MARKER[::-1] in shop.seen("coder")[1].results[-1]


@pytest.mark.parametrize("parked", [True, False])
def test_a_kept_patch_applies_in_a_folder_of_a_repository_and_shows_no_key(shop, parked):
    shop.workspace = write(committed(shop.workspace) / "service", {"calc.py": CALC})
    script = rewriting("bad" if parked else "good")
    shop.agent("coder", script, tools=["read_file", "write_file"], limits={"attempts": 1})

    report = shop.run(*([] if parked else ["--no-apply"])).json

    patch = by_id(report)["a"]["patch"] if parked else report["patch"]
    git(shop.workspace, "apply", patch)
    assert (shop.workspace / "calc.py").read_text() == FIXED
    with open(patch) as file:
        assert not re.search(f"{KEY}|redacted", file.read())


def test_a_key_across_the_cut_of_a_long_line_or_printed_by_a_tool_is_not_shown(shop):
    write(shop.workspace, {"long.txt": "".join(f"hit{'x' * at}{KEY}{'y' * 99}\n" for at in range(468, 498))})
    calls = [call("grep", pattern="^hit"), call("grep", pattern=KEY[:6]), call("chatter")]
    shop.agent("coder", turns(calls, "good"), tools=["grep", "chatter"], files={"tools/own.py": PRINTER})

    ran = shop.run()

    cut, guessed, _ = shop.seen("coder")[1].results
    assert cut.count("hitx") == 30 and "xs" not in cut
    assert guessed == "No lines match."
    assert f"out {MARKER}\nerr {MARKER}\n" in ran.err


KEYS = Secrets([("SHOP_KEY", KEY), ("SIGNING_KEY", PEM)])


@given(st.lists(st.sampled_from([KEY, ENCODED, PEM, MARKER, f"{KEY[:9]}…", "", "text"])), st.booleans())
def test_a_file_that_is_written_back_as_it_was_shown_is_unchanged(values, by_line):
    text = "".join(f"v{number} = {value};\n" for number, value in enumerate(values))
    assert restore_keys(KEYS.redact(text, by_line=by_line), [text], KEYS) == text


def test_a_marker_that_could_be_either_of_two_forms_is_not_guessed():
    with pytest.raises(UnknownMarker, match="several forms"):
        restore_keys(f"c = {MARKER}", [f"a = {KEY}\nb = {ENCODED}"], KEYS)


def test_a_marker_that_the_first_release_showed_for_a_plain_value_is_restored(shop):
    write(shop.home, {".env": 'APP_NAME="Acme Shop"\n'})
    content = FIXED.replace("Acme Shop", "[redacted:APP_NAME]")
    calls = [call("write_file", path=path, content=content) for path in ("calc.py", "new.py")]
    shop.agent("coder", turns(calls, "good"), tools=["write_file"])

    assert by_id(shop.run().json)["a"]["files"] == ["calc.py"]

    assert (shop.workspace / "calc.py").read_text() == FIXED
