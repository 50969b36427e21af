"""Keeping outboxes in step with what they tell of, and sending what waits in them.

Each run has one, and the schedules share one for those that are broken.
An outbox is brought up to date before every try, so a message that has gone stale is replaced or dropped.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fleet.runtime.notifications.sending import send
from fleet.runtime.notifications.wording import Wording
from fleet.runtime.report import read_report, with_parked
from fleet.runtime.side_process import SILENCE_SECONDS
from fleet.store.disk import writing
from fleet.store.outbox import FILE_NAME, Delivery, Notification, Outbox, OutboxFile
from fleet.store.runs import RunFolder, make_state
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


def runs_to_resend(state: Path) -> list[RunFolder]:
    """Return the stopped runs that may have a message to send, because it failed or a kill came first.

    Those with the fewest failures are first, so a message that a server always refuses blocks no other.
    """
    failures: dict[RunFolder, int] = {}
    for folder in _runs_with_outboxes(state):
        try:
            outbox = _outbox_of(folder).read()
        except FleetError:
            failures[folder] = 0  # The try reports it.
            continue
        if (outbox.unsent or outbox.journal_bytes != _journal_bytes(folder)) and not folder.is_running():
            failures[folder] = sum(each.failures for each in outbox.unsent)
    return sorted(failures, key=failures.__getitem__)


def has_news_of_schedules(state: Path, errors: Mapping[str, str]) -> bool:
    """Return whether the broken schedules, given with their errors, differ from what has been told."""
    try:
        outbox = _schedules_outbox(state).read()
    except FleetError:
        return True  # The try reports it.
    told = {topic for each in outbox.deliveries for topic in each.notification.topics}
    return bool(outbox.unsent) or told != errors.keys()


async def resend(folders: Sequence[RunFolder], home: HomeConfig, notice: Notice) -> None:
    """Send these runs' messages that are still true. A target that fails or hangs is tried only once."""
    failing = set[str]()
    for folder in folders:
        await _deliver(folder, home, notice, failing, 0)


async def notify_of_schedules(errors: Mapping[str, str], home: HomeConfig, notice: Notice) -> None:
    """Tell each target once of each broken schedule. One that is mended and breaks again is news again."""
    file = _schedules_outbox(home.state)
    if not (home.notify or file.path.exists()):
        return
    with _errors_to(notice):
        make_state(home.state)
        with writing(file.path):
            file.path.parent.mkdir(exist_ok=True)
        async with file.held(0) as held:
            if held:
                kept = list(_still_true(file.read().deliveries, errors))
                outbox = Outbox(updated(kept, Wording(home).about_broken(errors), home.notify))
                file.save(outbox)
                await _send_unsent(file, outbox, home, notice, set())


def unsent(home: HomeConfig) -> list[Delivery]:
    """Return the messages that wait in the home's readable outboxes. Those of runs are oldest first."""
    found: list[Delivery] = []
    for file in (*map(_outbox_of, _runs_with_outboxes(home.state)), _schedules_outbox(home.state)):
        with contextlib.suppress(FleetError):
            found += file.read().unsent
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


def _still_true(deliveries: Sequence[Delivery], topics: Collection[str]) -> Iterator[Delivery]:
    """Yield the deliveries that tell of any of these topics, without their other topics."""
    for each in deliveries:
        if left := tuple(topic for topic in each.notification.topics if topic in topics):
            yield replace(each, notification=replace(each.notification, topics=left))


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


def _runs_with_outboxes(state: Path) -> list[RunFolder]:
    return [RunFolder(path.parent) for path in sorted(state.glob(f"runs/*/{FILE_NAME}"))]


def _outbox_of(folder: RunFolder) -> OutboxFile:
    return OutboxFile(folder.path / FILE_NAME)


def _schedules_outbox(state: Path) -> OutboxFile:
    return OutboxFile(state / "schedules" / FILE_NAME)


def _journal_bytes(folder: RunFolder) -> int:
    try:
        return folder.journal.stat().st_size
    except OSError:
        return 0
