"""How the user's project runs: the `project` setting of `fleet.yaml`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True, slots=True)
class Project:
    """The test command, and what commands get beyond the sandbox's defaults.

    `test` is what `tests_pass: auto` runs. Each path in `read` is absolute, starts with `~` or starts at the
    workspace. A variable in `env` that has no value takes the one that Fleet was given.
    """

    test: str | None = None
    read: tuple[str, ...] = ()
    env: Mapping[str, str | None] = field(default_factory=dict, repr=False)

    def for_run(self, env: Mapping[str, str], test: str | None = None) -> "Project":
        """Return the settings with variables filled in from `env`, and with the run's own test command."""
        values = {name: env.get(name) if value is None else value for name, value in self.env.items()}
        return replace(self, test=test or self.test, env=values)
