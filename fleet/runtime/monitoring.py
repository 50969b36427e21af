"""Where a run meets `notify` and `telemetry`. The code of each is imported only if it is turned on."""

import contextlib
from collections.abc import AsyncIterator, Callable

from fleet.config.monitoring import exports_traces
from fleet.store.runs import RunFolder
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig


@contextlib.asynccontextmanager
async def monitored(
    folder: RunFolder, home: HomeConfig, notice: Callable[[str], None]
) -> AsyncIterator[None]:
    """Surround one execution of a locked run, and export its trace afterwards.

    After Ctrl-C nothing is exported, so that the command ends at once. The next execution makes up for it.
    """
    expect_message(folder, home)
    try:
        yield
    except FleetError:
        await export(folder, home, notice, locked=True)
        raise
    await export(folder, home, notice, locked=True)


def expect_message(folder: RunFolder, home: HomeConfig) -> None:
    """Note that a run will have something to tell, so that a kill just after its end loses no message."""
    if home.notify:
        from fleet.runtime.notifications.delivery import open_outbox

        open_outbox(folder)


async def notify(folder: RunFolder, home: HomeConfig, notice: Callable[[str], None]) -> None:
    """Tell the home's targets how a run stands. Unlock the run first, since a reader may resume it."""
    if home.notify:
        from fleet.runtime.notifications.delivery import notify_of

        await notify_of(folder, home, notice)


async def export(folder: RunFolder, home: HomeConfig, notice: Callable[[str], None], *, locked: bool) -> None:
    """Export what is new in a run's trace. `locked` says whether the caller holds the run."""
    if exports_traces(home):
        from fleet.runtime.tracing.export import export_trace

        await export_trace(folder, home, notice, locked=locked)
