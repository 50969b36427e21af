import base64
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.store.secrets import Secrets
from fleet.types.agent import Agent
from fleet.types.home import HomeConfig, SearchConfig
from fleet.types.messages import ModelSpec

KEY = 'sk-made/up+for "tests"?>>é0123456789'
MARKER = "[redacted:MY_KEY]"
SECRETS = Secrets([("MY_KEY", KEY)])


def from_dotenv(folder, text, encoding="utf-8", **env):
    (folder / ".env").write_bytes(text.encode(encoding))
    return Secrets.of(HomeConfig(folder, {}, env=env))


@pytest.mark.parametrize(
    "form",
    [
        KEY,
        quote(KEY),
        quote(KEY, safe=""),
        quote_plus(KEY),
        json.dumps(KEY)[1:-1],
        json.dumps(KEY, ensure_ascii=False)[1:-1].replace("/", "\\/"),
        base64.b64encode(KEY.encode()).decode(),
        base64.urlsafe_b64encode(KEY.encode()).decode().rstrip("="),
        f"{KEY[:9]}\r\n{KEY[9:]}",
    ],
)
def test_a_key_is_replaced_in_each_usual_encoding(form):
    assert SECRETS.redact(f"a {form}\nb {form}") == f"a {MARKER}\nb {MARKER}"


@given(st.binary(max_size=90), st.binary(max_size=9))
def test_a_key_is_found_inside_longer_wrapped_base64(before, after):
    redacted = SECRETS.redact(base64.encodebytes(before + KEY.encode() + after).decode())
    left = redacted.replace(MARKER, "").replace("\n", "").rstrip("=")
    assert MARKER in redacted
    assert len(left) <= (len(before) + len(after)) * 4 // 3 + 4


@given(st.text(), st.text())
def test_only_the_key_is_changed(before, after):
    assert SECRETS.redact(before + KEY + after) == before + MARKER + after


def test_keys_that_overlap_leave_no_piece_of_either():
    secrets = Secrets([("A", "first-0123456"), ("B", "0123456-second"), ("C", "first-01")])
    assert secrets.redact("<first-0123456-second>") == "<[redacted:A]>"


def test_every_string_in_json_is_redacted_and_the_rest_is_kept():
    value = {KEY: [1, None, {"a": (f"x{KEY}", True)}]}
    assert SECRETS.redact_json(value) == {MARKER: [1, None, {"a": (f"x{MARKER}", True)}]}
    assert KEY in value


def test_with_no_keys_nothing_is_copied(tmp_path):
    value = {"a": ["text"]}
    assert (
        Secrets.of(HomeConfig(tmp_path, {}, env={"USER": "someone-0123456789"})).redact_json(value) is value
    )


@pytest.mark.parametrize(
    "name", ["OPENAI_API_KEY", "GH_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "apiKey", "APP_SECRET_2"]
)
@pytest.mark.parametrize("value", ["made-Up-0123456789", "swordfish", "123456789", "/made/Up0123456789"])
def test_a_variable_whose_name_says_so_holds_a_key(tmp_path, name, value):
    assert (
        Secrets.of(HomeConfig(tmp_path, {}, env={name: f"{value}\n"})).redact(value) == f"[redacted:{name}]"
    )


def test_a_variable_that_a_setting_names_holds_a_key(tmp_path):
    agent = Agent("a", tmp_path, "", "", ModelSpec(None, "m", api_key_env="ONE"))
    home = HomeConfig(
        tmp_path,
        {"a": agent},
        models={"judge": ModelSpec(None, "m", api_key_env="TWO")},
        search=SearchConfig("brave", api_key_env="THREE"),
        env={"ONE": "value-one", "TWO": "value-two", "THREE": "value-three", "FOUR": "value-four"},
    )
    redacted = Secrets.of(home).redact(" ".join(home.env.values()))
    assert redacted == "[redacted:ONE] [redacted:TWO] [redacted:THREE] value-four"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_value_in_dotenv_is_a_key_even_where_the_environment_overrides_it(tmp_path, encoding):
    secrets = from_dotenv(tmp_path, 'export ACME="in-File-0123" # ours\r\n', encoding, ACME="in-Shell-0123")
    assert secrets.redact("in-File-0123 in-Shell-0123") == "[redacted:ACME] [redacted:ACME]"


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("postgres://app:p%40ss-made-up@db/app", "p@ss-made-up"),
        ("https://hooks.example/T1/madeUp0123456789abcdef", None),
        ("https://api.example/v1?key=madeup01", None),
        ("-----BEGIN KEY-----\nbWFkZSB1cA\n-----END KEY-----", None),
    ],
)
def test_urls_that_carry_a_key_and_keys_of_several_lines_are_redacted(tmp_path, value, shown):
    assert from_dotenv(tmp_path, f'ACME="{value}"').redact(shown or value) == "[redacted:ACME]"


@pytest.mark.parametrize(
    "line",
    [
        "PORT=8080",
        "APP_NAME=Acme Shop",
        "APP_NAME=AcmeShop",
        "FOOTER=Café Müller & Sons, 2024",
        "DB_NAME=acme_shop_dev_2",
        "SENDER=Acme <help@acme.example>",
        "TZ=Europe/Berlin",
        "DEBUG=true",
        "API_KEY=",
        "API_KEY=not-needed",
        "POSTGRES_PASSWORD=postgres",
        "MAX_TOKENS=100000000",
        "STAGE=production",
        "HOST=127.0.0.1",
        "ALLOWED_HOSTS=localhost,127.0.0.1",
        "CORS=http://localhost:3000,http://localhost:5173",
        "FLEET_MODEL=Qwen/Qwen3-Coder-30B",
        "JUDGE=deepseek:deepseek-v4-pro",
        "DATA=/srv/some project/data",
        "SSH_KEY_PATH=~/.ssh/id_ed25519",
        "SIGNING_KEY=/dev/null",
        "BASE_URL=http://127.0.0.1:8080/v1",
    ],
)
def test_a_plainly_harmless_value_is_left_alone(tmp_path, line):
    assert from_dotenv(tmp_path, line).redact(line) == line


@pytest.mark.parametrize(
    "line", ["MAIL_PASS=abcd efgh ijkl mnop", "ACME=xKqPzWmRtYbN", "ACME=a1b2c3d4-e5f6-47"]
)
def test_a_value_that_may_be_a_key_is_redacted_whatever_its_name(tmp_path, line):
    assert from_dotenv(tmp_path, line).redact(line) == "{0}=[redacted:{0}]".format(line.partition("=")[0])


TOKEN = "tok-0a1b2c3d4e5f6g7h8i9j0k1l2"


@given(st.integers(8, len(TOKEN)))
def test_what_a_cut_leaves_of_a_key_is_redacted(kept):
    redact, head, tail = Secrets([("MY_KEY", TOKEN)]).redact, TOKEN[:kept], TOKEN[-kept:]
    for gap in ("…", "...", "\n[… 12 characters left out …]\n", "\n[12 bytes of output left out]\n"):
        assert redact(f"a {head}{gap}{tail} b") == f"a {MARKER}{gap}{MARKER} b"
    assert redact(f"{head} {tail}") == (f"{MARKER} {MARKER}" if kept >= 16 else f"{head} {tail}")


def test_each_line_of_a_long_key_is_redacted_alone_and_can_keep_its_number():
    pem = f"-----BEGIN KEY-----\n{'QUJD' * 16}\n{'REVG' * 16}\n-----END KEY-----"
    secrets = Secrets([("PEM", pem)])
    assert secrets.redact(f"+{'REVG' * 16}\n") == "+[redacted:PEM]\n"
    assert secrets.redact(pem, by_line=True).split("\n") == [f"[redacted:PEM line {n}]" for n in (1, 2, 3, 4)]


@pytest.mark.parametrize("form", [KEY, quote(KEY), json.dumps(KEY)[1:-1], f"{KEY[:9]}\n{KEY[9:]}", KEY * 2])
def test_text_that_is_still_arriving_never_shows_the_start_of_a_key(form):
    text = f"Use {form} now."
    whole = SECRETS.redact(text)
    assert all(whole.startswith(SECRETS.redact_unfinished(text[:end])) for end in range(len(text)))
    assert SECRETS.redact_unfinished(text) == whole and MARKER in whole
