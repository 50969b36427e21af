"""Keeping a run's outbox in step with the run, and sending what waits in it.

The outbox is brought up to date before every try, so a message that has gone stale is replaced or dropped.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from fleet.runtime.notifications.sending import send
from fleet.runtime.notifications.wording import Wording
from fleet.runtime.report import read_report, with_parked
from fleet.runtime.side_process import SILENCE_SECONDS
from fleet.store.outbox import FILE_NAME, Delivery, Notification, Outbox, OutboxFile
from fleet.store.runs import RunFolder
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig, NotifyTarget

Notice = Callable[[str], None]


def open_outbox(folder: RunFolder) -> None:
    """Give a run an outbox before it does any work, so that a tick finds the run after a kill."""
    if not (file := _outbox_of(folder)).path.exists():
        file.save(Outbox())


async def notify_of(folder: RunFolder, home: HomeConfig, notice: Notice) -> None:
    """Tell the targets how a run stands, unless they know. A failure is only passed to `notice`."""
    await _deliver(folder, home, notice, set(), SILENCE_SECONDS)


async def resend(home: HomeConfig, notice: Notice) -> None:
    """Send all the messages that failed or that a kill left behind, and are still true.

    A target that fails is not tried again in this call, so one that hangs is waited for only once. Messages
    with the fewest failures go first, so one that a server always refuses does not block the rest.
    """
    due: list[tuple[int, RunFolder]] = []
    for folder in _runs_with_outboxes(home):
        with _errors_to(notice):
            outbox = _outbox_of(folder).read()
            if outbox.unsent or outbox.journal_bytes != _journal_bytes(folder):
                due.append((sum(each.failures for each in outbox.unsent), folder))
    failing: set[str] = set()
    for _, folder in sorted(due, key=lambda each: each[0]):
        await _deliver(folder, home, notice, failing, 0)


def unsent(home: HomeConfig) -> list[Delivery]:
    """Return the messages that wait in the home's readable outboxes, oldest first."""
    found: list[Delivery] = []
    for folder in _runs_with_outboxes(home):
        with contextlib.suppress(FleetError):
            found += _outbox_of(folder).read().unsent
    return found


def updated(
    deliveries: Sequence[Delivery], news: Notification | None, targets: Sequence[NotifyTarget]
) -> tuple[Delivery, ...]:
    """Return the sent deliveries, and an unsent one for each target that wants the news and lacks some."""
    sent = [each for each in deliveries if each.sent]
    waiting = {each.target: each for each in deliveries if not each.sent}
    due = []
    for target in targets:
        name = target.url_env
        known = {topic for each in sent if each.target == name for topic in each.notification.topics}
        if news and news.status in target.on and not known.issuperset(news.topics):
            due.append(replace(waiting.get(name, Delivery(name, news)), notification=news))
    return (*sent, *due)


async def _deliver(
    folder: RunFolder, home: HomeConfig, notice: Notice, failing: set[str], wait_seconds: float
) -> None:
    file = _outbox_of(folder)
    with _errors_to(notice):
        async with file.held(wait_seconds) as held:
            if not held:
                return  # Another process is sending. What it does not know of is left to the next tick.
            size, stored = _journal_bytes(folder), file.read()
            report = with_parked(read_report(folder), home.state)
            if report.status in ("running", "interrupted"):
                # Only the end of the run can tell whether a waiting message is still true.
                file.save(replace(stored, journal_bytes=size))
                return
            outbox = Outbox(updated(stored.deliveries, Wording(home).about_run(report), home.notify), size)
            file.save(outbox)
            await _send_unsent(file, outbox, home, notice, failing)


async def _send_unsent(
    file: OutboxFile, outbox: Outbox, home: HomeConfig, notice: Notice, failing: set[str]
) -> None:
    """Send an outbox's waiting messages, except to the `failing` targets. Any that fails joins those."""
    deliveries = list(outbox.deliveries)
    places = {
        each.target: at for at, each in enumerate(deliveries) if not (each.sent or each.target in failing)
    }

    def record(target: str, error: str | None) -> None:
        tried = deliveries[places[target]]
        failures = tried.failures + (error is not None)
        deliveries[places[target]] = replace(tried, sent=error is None, failures=failures, error=error)
        file.save(replace(outbox, deliveries=tuple(deliveries)))
        if error:
            failing.add(target)
            notice(
                f'"{tried.notification.title}" was not sent to {target}: {error}. '
                "The next `fleet schedule tick` tries again."
            )

    await send(home, {target: deliveries[at].notification for target, at in places.items()}, record)


@contextlib.contextmanager
def _errors_to(notice: Notice) -> Iterator[None]:
    try:
        yield
    except (FleetError, OSError) as error:
        notice(f"A notification was not sent: {error}")


def _runs_with_outboxes(home: HomeConfig) -> list[RunFolder]:
    paths = home.state.glob(f"runs/*/{FILE_NAME}") if home.notify else ()
    return [RunFolder(path.parent) for path in sorted(paths)]


def _outbox_of(folder: RunFolder) -> OutboxFile:
    return OutboxFile(folder.path / FILE_NAME)


def _journal_bytes(folder: RunFolder) -> int:
    return folder.journal.stat().st_size
