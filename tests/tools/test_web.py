"""Every request here goes to a server that the test started. Other addresses meet only pure functions."""

import gzip
import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from fleet.tools.web.pages import read_html, read_page
from fleet.tools.web.requests import MAX_BYTES, Response
from fleet.types.addresses import Access, access, is_public
from fleet.types.agent import Grant
from fleet.types.home import SearchConfig
from fleet.types.work import Source
from tests.support.server import DROP, HANG, Http

LOOPBACK = {"web_fetch": Grant(hosts=("127.0.0.1",))}
PRIVATE = ["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"]
PRIVATE += ["192.0.0.0/24", "192.168.0.0/16", "224.0.0.0/3"]


def page(html):
    return Http(body=html, headers={"Content-Type": "text/html"})


def redirect(url):
    return Http(302, headers={"Location": url})


def wrappings(ip):
    sixtofour = ipaddress.IPv6Address(b"\x20\x02" + ip.packed + bytes(10))
    return [str(ip), f"::ffff:{ip}", f"64:ff9b::{ip}", str(sixtofour)]


@given(st.sampled_from(PRIVATE).flatmap(lambda block: st.ip_addresses(network=block)))
def test_a_private_address_is_not_public_however_it_is_wrapped(ip):
    assert not any(map(is_public, [*wrappings(ip), f"::{ip}"]))


def test_only_well_formed_global_addresses_are_public():
    assert all(map(is_public, [*wrappings(ipaddress.ip_address("93.184.216.34")), "2606:2800:220:1::1"]))
    assert not any(
        map(is_public, ["::1", "::", "fe80::1%eth0", "fd00::1", "fec0::1", "ff0e::1", "127.1", ""])
    )


@pytest.mark.parametrize(
    ("url", "hosts", "expected"),
    [
        ("http://a.test", None, Access.PUBLIC),
        ("http://a.test", (), Access.NONE),
        ("http://a.test", ("*",), Access.PUBLIC),
        ("http://A.test.:81", ("*", " a.TEST"), Access.ANY),
        ("https://a.test", ("https://a.test/",), Access.ANY),
        ("https://a.test", ("a.test:443",), Access.ANY),
        ("http://a.test:81", ("a.test:80",), Access.NONE),
        ("http://b.a.test", ("a.test",), Access.NONE),
        ("http://b.a.test", ("*.a.test",), Access.PUBLIC),
        ("http://ba.test", ("*.a.test", "a.test"), Access.NONE),
        ("http://a.test.b.test/a.test", ("a.test",), Access.NONE),
        ("http://[::1]:81", ("::1",), Access.ANY),
        ("http://xn--bcher-kva.test", ("bücher.test",), Access.ANY),
    ],
)
def test_hosts_admit_only_what_they_name(url, hosts, expected):
    assert access(URL(url), hosts) is expected


def test_a_page_comes_back_as_text_and_is_a_source(bench, serve):
    html = """<title>Tea</title><style>p {}</style><script>let p = "<p>"</script>
        <p>Steep  <b>three</b>\n minutes &amp; <a href="/more#x">pour</a>.</p><pre>a\n  b</pre>
        <table><tr><td>x</td> <td>y</td></tr><tr><td>z</td></tr></table>"""
    server = serve(lambda seen: page(html) if seen.path == "/tea" else redirect("/tea"))
    outcome = bench(LOOPBACK)("web_fetch", url=server.origin)
    text = "Tea\n\nSteep three minutes & pour.\n\na\n  b\n\nx | y\nz"
    assert (
        outcome.content
        == f"[redirected to {server.origin}/tea]\n\n{text}\n\nLinks:\n- pour: {server.origin}/more"
    )
    assert outcome.evidence.sources == (Source(f"{server.origin}/tea", text),)


@pytest.mark.parametrize("hosts", [None, ("*",)])
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_is_refused_by_address_or_name_unless_hosts_names_it(bench, serve, host, hosts):
    server = serve(lambda _: page("x"))
    outcome = bench({"web_fetch": Grant(hosts=hosts)})("web_fetch", url=f"http://{host}:{server.server_port}")
    assert "loopback" in outcome.content
    assert (outcome.is_error, outcome.evidence.tools, server.seen) == (True, (), [])


@pytest.mark.parametrize(("also", "said"), [((), "not among the hosts"), (("*",), "loopback")])
def test_every_redirect_is_checked(bench, serve, also, said):
    other = serve(lambda _: page("x"))
    first = serve(lambda seen: redirect(other.origin if seen.path == "/next" else "/next"))
    agent = bench({"web_fetch": Grant(hosts=(f"127.0.0.1:{first.server_port}", *also))})
    assert said in agent.error("web_fetch", url=first.origin)
    assert other.seen == []


def test_only_plain_web_addresses_are_fetched(bench, serve):
    server = serve(lambda _: page("x"))
    agent = bench(LOOPBACK)
    for url in (
        f"file://{agent.root}/README.md",
        server.origin.replace("http", "ftp"),
        "",
        "http://[",
        "http://",
    ):
        assert "not a web address" in agent.error("web_fetch", url=url)
    assert "password" in agent.error("web_fetch", url=server.origin.replace("//", "//me:word@"))
    assert server.seen == []


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (Http(404), "HTTP 404"),
        (redirect("/again"), "10 redirects"),
        (Http(body=b"%PDF", headers={"Content-Type": "application/pdf"}), "not text"),
        (Http(body=gzip.compress(b"x" * (MAX_BYTES + 1)), headers={"Content-Encoding": "gzip"}), "too large"),
        (DROP, "Cannot fetch"),
        (HANG, "timed out"),
    ],
)
def test_a_failed_fetch_says_why_and_is_no_source(bench, serve, answer, said):
    agent = bench({"web_fetch": Grant(hosts=("127.0.0.1",), timeout=0.2 if answer is HANG else 60)})
    outcome = agent("web_fetch", url=serve(lambda _: answer).origin)
    assert said in outcome.content
    assert (outcome.is_error, outcome.evidence.sources) == (True, ())


@pytest.mark.parametrize(
    ("body", "charset"),
    [
        ("“чай”".encode("cp1251"), "windows-1251"),
        ("<meta charset='cp1251'>“чай”".encode("cp1251"), None),
        ("“чай”".encode("utf-16"), "utf-8"),
        ("“чай”".encode(), "no-such-charset"),
    ],
)
def test_a_page_is_read_in_its_own_encoding(body, charset):
    assert read_page(Response(200, body, "text/html", charset), "").text == "“чай”"


@given(
    st.lists(st.sampled_from(["<", ">", "<![", "<!", "</", "<a href=//[>", "</a>", "</svg>", "&#", "x", " "]))
)
def test_broken_html_still_gives_its_text(pieces):
    assert read_html("<p>start</p>" + "".join(pieces)).text.startswith("start")


RESULT = {"title": "Tea", "url": "https://a.test/"}


@pytest.mark.parametrize(
    ("provider", "answer", "asked", "header"),
    [
        ("searxng", {"results": [{**RESULT, "content": "Hot."}]}, "GET /search?q=a%26b&format=json", None),
        (
            "brave",
            {"web": {"results": [{**RESULT, "description": "<strong>Hot</strong>."}]}},
            "GET /?q=a%26b&count=8",
            ("x-subscription-token", "k"),
        ),
        (
            "tavily",
            {"results": [{**RESULT, "content": "Hot."}]},
            'POST /{"query": "a&b", "max_results": 8}',
            ("authorization", "Bearer k"),
        ),
    ],
)
def test_each_search_provider_is_asked_in_its_own_way(bench, serve, provider, answer, asked, header):
    server = serve(lambda _: Http(body=answer))
    agent = bench(
        ["web_search"], search=SearchConfig(provider, server.origin), env={f"{provider.upper()}_API_KEY": "k"}
    )
    assert agent("web_search", query="a&b").content == "Tea\nhttps://a.test/\nHot."
    (seen,) = server.seen
    assert f"{seen.method} {seen.path}{seen.raw.decode()}" == asked
    assert header is None or header in seen.headers.items()


@pytest.mark.parametrize(
    ("provider", "env", "answer", "said"),
    [
        (None, {}, None, "agents/fleet.yaml"),
        ("brave", {}, None, "MY_KEY is not set"),
        ("tavily", {"MY_KEY": "k"}, Http(401), "Check the key in MY_KEY"),
        ("tavily", {"MY_KEY": "k"}, redirect("/elsewhere"), "HTTP 302"),
        ("searxng", {"MY_KEY": "k"}, page("<p>Hello"), "sent no search results"),
    ],
)
def test_a_search_that_cannot_work_says_what_is_missing(bench, serve, provider, env, answer, said):
    search = provider and SearchConfig(provider, serve(lambda _: answer).origin, "MY_KEY")
    assert said in bench(["web_search"], search=search, env=env).error("web_search", query="tea")


@pytest.mark.parametrize(
    ("limit", "remaining", "requests"),
    [("1, 2000", "0, 1500", 2), ("1, 0", "0, 0", 2), ("1, 2000", "1, 0", 1)],
)
def test_a_search_waits_out_a_rate_limit_but_not_a_monthly_quota(bench, serve, limit, remaining, requests):
    headers = {"X-RateLimit-Limit": limit, "X-RateLimit-Remaining": remaining}
    limited = Http(429, headers={**headers, "X-RateLimit-Reset": "0, 1419704"})
    answers = iter([limited, Http(body={"web": {"results": [RESULT]}})])
    server = serve(lambda _: next(answers))
    agent = bench(["web_search"], search=SearchConfig("brave", server.origin), env={"BRAVE_API_KEY": "k"})
    assert ("Tea" if requests == 2 else "quota is used up") in agent("web_search", query="tea").content
    assert len(server.seen) == requests
