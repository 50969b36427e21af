"""site-warden against sites on loopback, over HTTP and TLS."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fleet.tools.loading import load_function
from tests.support import online
from tests.support.server import DROP, HANG, Http, call


def html(text, **headers):
    return Http(200, text, {"Content-Type": "text/html", **headers})


def links(*targets):
    return html("".join(f'<a href="{target}">x</a>' for target in targets))


def moved(target):
    return Http(301, "", {"Location": target})


@pytest.fixture
def site(serve):
    return lambda pages: serve(lambda seen: pages.get(seen.path, Http(404)))


@pytest.fixture
def crawl(team):
    def run(allowed, limits=(), **arguments):
        variables = {"sites": [allowed], "site_limits": dict(limits)}
        return online.use(team, "site-warden", variables, "check_site", **arguments).content

    return run


@pytest.fixture
def tls_site(site, tmp_path, monkeypatch):
    def start(days, page, *, address="127.0.0.1", trusted=True):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        name = x509.Name.from_rfc4514_string("CN=test")
        begins, ends = now - timedelta(400), now + timedelta(days, hours=12)
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, begins, ends)
        names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
        pem, file = serialization.Encoding.PEM, tmp_path / "site.pem"
        secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        file.write_bytes(
            builder.add_extension(names, False).sign(key, hashes.SHA256()).public_bytes(pem) + secret
        )
        if trusted:
            monkeypatch.setenv("SSL_CERT_FILE", str(file))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file)
        server = site({"/": page})
        server.socket = context.wrap_socket(server.socket, server_side=True)
        return server.origin.replace("http", "https")

    return start


def test_each_kind_of_fault_is_found_with_the_page_that_holds_it(site, crawl):
    sound = ("a#here", "a#caf%C3%A9", "#top", "a#/route", "mailto:x@a.test", "file.pdf#page=2")
    pages = {
        "/": links(*sound, "a#gone", "old", "loop", "drop", "private", "http://[bad"),
        "/a": html('<base href="/img/"><h1 id="here"></h1><a name="café"></a><img src="logo.png">'),
        "/file.pdf": Http(200, "%PDF"),
        "/old": moved("/a"),
        "/loop": moved("/pool"),
        "/pool": moved("/loop"),
        "/drop": DROP,
        "/private": Http(403),
    }
    origin = site(pages).origin
    said = crawl(origin).replace(origin, "")
    assert "broken links 2, redirect loops 1, broken anchors 1, malformed links 1, redirects 1" in said
    assert "- Broken link: /img/logo.png (404) linked from /a\n" in said
    assert "- Broken anchor: /a#gone linked from /\n" in said
    assert "- Redirect: /old (301 to /a)" in said
    assert "- Not checked, refused with 403: /private" in said


def test_nothing_outside_the_allowed_site_is_requested(site, crawl):
    other = site({})
    ours = site(
        {"/docs/": links(other.origin, "away", "../admin", "%2e%2e/x"), "/docs/away": moved(other.url)}
    )
    said = crawl(f"{ours.origin}/docs/")
    assert f"Not checked, outside the allowed sites: {other.origin}/ {ours.origin}/admin" in said
    assert f"it redirects to {other.url}" in said
    assert "not an allowed site" in crawl(ours.origin, site=other.origin)
    assert other.seen == []
    assert [seen.path for seen in ours.seen] == ["/robots.txt", "/docs/", "/docs/away"]


def test_robots_txt_is_obeyed(site, crawl):
    server = site({"/": links("secret"), "/robots.txt": Http(200, "User-agent: *\nDisallow: /secret")})
    assert f"forbidden by robots.txt: {server.origin}/secret" in crawl(server.origin)
    assert [seen.path for seen in server.seen] == ["/robots.txt", "/"]
    assert "robots.txt could not be read" in crawl(site({"/robots.txt": Http(503)}).origin)


@pytest.mark.parametrize(
    ("rules", "path", "allowed"),
    [
        ("Disallow: /a\nAllow: /a/b", "/a/b/c", True),
        ("Disallow: /*.pdf$", "/x/y.pdf", False),
        ("Disallow: /*.pdf$", "/y.pdfs", True),
        ("Disallow: /*?", "/a", True),
        ("Disallow:", "/a", True),
        ("Disallow: /\nUser-agent: Fleet-Site-Warden\nDisallow: /b", "/a", True),
        ("User-agent: other\n\ndisallow: / # all", "/a", False),
    ],
)
def test_the_longest_rule_of_the_closest_group_wins(rules, path, allowed):
    read = load_function(online.AGENTS / "site-warden/tools/robots.py", "read_robots")
    assert read(f"User-agent: *\n{rules}").allows(path) is allowed


@pytest.mark.parametrize(
    ("limits", "said"),
    [
        ({"pages": 3}, "checked 3 addresses"),
        ({"depth": 1}, "past the depth limit"),
        ({"bytes": 5}, "past the size limit"),
        ({"pages": 0}, "takes positive numbers"),
    ],
)
def test_an_endless_site_ends_at_a_limit(serve, crawl, limits, said):
    assert said in crawl(serve(lambda seen: links(f"{seen.path}x")).origin, limits)


def test_a_silent_server_ends_at_the_time_limit(serve, crawl):
    assert "past the time limit" in crawl(serve(lambda seen: HANG).origin, {"seconds": 0.1})


@pytest.mark.parametrize(
    ("days", "options", "kind", "detail"),
    [
        (90, {}, "Certificate", "in 90 days"),
        (5, {}, "Certificate fault", "in 5 days"),
        (-5, {}, "Certificate fault", "has expired"),
        (90, {"address": "127.0.0.2"}, "Certificate fault", "mismatch"),
        (90, {"trusted": False}, "Certificate fault", "signed"),
    ],
)
def test_the_certificate_is_judged(tls_site, crawl, days, options, kind, detail):
    line = crawl(tls_site(days, html("Hi"), **options)).splitlines()[1]
    assert line.startswith(f"- {kind}: ") and detail in line


def test_security_headers_count_only_when_they_protect(tls_site, crawl):
    headers = {"content-security-policy": "frame-ancestors 'none'", "Strict-Transport-Security": "max-age=0"}
    said = crawl(tls_site(90, html("Hi", **headers)))
    assert said.endswith("page: Strict-Transport-Security, X-Content-Type-Options, Referrer-Policy.")


def test_a_run_rejects_an_answer_that_drops_a_fault_and_accepts_the_retry(team, site):
    answers = iter(["All is well.", "The link /gone gives 404."])
    variables = {"sites": site({"/": links("gone")}).origin}
    ran = online.run(
        team, "site-warden", variables, lambda seen: next(answers) if seen.turn else [call("check_site")]
    )
    assert ran.json["status"] == "done"
    assert ran.json["parts"][0]["output"] == "The link /gone gives 404."
