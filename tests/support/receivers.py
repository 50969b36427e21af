"""What notifications and traces are sent to in tests: a webhook, an SMTP server and an OTLP collector."""

import contextlib
import email
import email.policy
import shlex
from dataclasses import dataclass

from tests.support.command import run_command
from tests.support.files import write
from tests.support.server import Http
from tests.support.workers import free_port

HOOK_TOKEN = "T0k3n-of-the-w3bh00k"


class Webhook:
    """It answers with `answer`, and keeps the `messages` that it accepted."""

    def __init__(self, serve):
        self.answer, self.messages = Http(), []
        self.server = serve(self._receive)
        self.url = f"json://127.0.0.1:{self.server.server_port}/{HOOK_TOKEN}"

    def _receive(self, seen):
        answer = self.answer
        if isinstance(answer, Http) and answer.status == 200:
            self.messages.append(seen.body)
        return answer


def notified_webhook(team, serve):
    """A webhook that is the team's only target, under the name HOOK."""
    hook = Webhook(serve)
    team.settings(notify=[{"url_env": "HOOK"}])
    write(team.home, {".env": f"HOOK={hook.url}\n"})
    return hook


class Mailbox:
    def __init__(self, port):
        self.url = f"mailto://127.0.0.1:{port}?smtp=127.0.0.1&from=fleet@example.com&to=team@example.com"
        self.messages = []

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@contextlib.contextmanager
def smtp_server():
    from aiosmtpd.controller import Controller

    mailbox = Mailbox(port := free_port())
    controller = Controller(mailbox, hostname="127.0.0.1", port=port, server_hostname="localhost")
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()


def command_after(label, body):
    """The line of a message that follows the one which ends in `label`."""
    lines = body.splitlines()
    return next(lines[at + 1] for at, line in enumerate(lines) if line.endswith(label))


def paste(command):
    """Run a command in a shell, in the top folder, with no home named and no virtual environment active."""
    return run_command(["/bin/sh", "-c", command], "/", {"PATH": "/usr/bin:/bin"})


def words_of(command):
    """A command's arguments, for the quicker `fleet` fixture."""
    return shlex.split(command)[1:]


@dataclass
class ReceivedSpan:
    trace: str
    id: str
    parent: str
    name: str
    attributes: dict
    service: str
    raw: object


def spans_in(request):
    """The spans of an OTLP request."""

    def value(held):
        kind = held.WhichOneof("value")
        return (
            [value(each) for each in held.array_value.values]
            if kind == "array_value"
            else getattr(held, kind)
        )

    def mapping(pairs):
        return {pair.key: value(pair.value) for pair in pairs}

    return [
        ReceivedSpan(
            *(each.hex() for each in (span.trace_id, span.span_id, span.parent_span_id)),
            span.name,
            mapping(span.attributes),
            mapping(resource.resource.attributes)["service.name"],
            span,
        )
        for resource in request.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


class Collector:
    """An OTLP/HTTP collector. It answers with `answer`, and keeps the `spans` that it accepted."""

    def __init__(self, serve):
        self.answer, self.spans = Http(), []
        self.server = serve(self._receive)
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.server.origin}

    def _receive(self, seen):
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

        answer = self.answer
        if isinstance(answer, Http) and answer.status == 200:
            self.spans += spans_in(ExportTraceServiceRequest.FromString(seen.raw))
        return answer


def outline(spans):
    """The spans as an indented tree. Fails unless they are one whole trace in which no span is repeated."""
    ids = [span.id for span in spans]
    assert len({span.trace for span in spans}) == 1 and len(set(ids)) == len(ids)
    assert [span.parent for span in spans if span.parent not in ids] == [""]

    def below(parent, indent):
        for span in spans:
            if span.parent == parent:
                yield indent + span.name
                yield from below(span.id, indent + "  ")

    return list(below("", ""))
