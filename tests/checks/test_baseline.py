"""When the tests are run on a base, and when their last result stands."""

import asyncio

from fleet.checks.suite.baseline import baseline
from tests.support.files import write


def test_the_baseline_is_run_again_only_for_other_files_or_another_command(workspace):
    async def printed(key, command="cat a; echo $RANDOM$RANDOM$RANDOM"):
        return (await baseline(command, await workspace.fork(key))).done.output

    async def attempts():
        write(workspace.root, {"a": "old"})
        first = await printed("1")
        assert await printed("2") == first
        assert await printed("3", "echo other") == "other\n"
        write(workspace.root, {"a": "new"})
        assert (await printed("4")).startswith("new")

    asyncio.run(attempts())
