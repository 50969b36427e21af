"""The figures, how each is read from a trial, and the targets that Fleet is held to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks.peers.script import WORKER_CALLS, Call, Job
from benchmarks.peers.systems import AS_DOCUMENTED, FLEET, PEERS, SYSTEMS, TUNED, System
from benchmarks.peers.trial import Trial

WIDE, STREAMED = Job(200, delay=2), Job(200, delay=2, stream=True)
# The short delay lets the caller come to rest before its CPU clock is read.
DEEP = Job(2, delay=0.01, retry_turns=55)
SMALL, LARGE = Job(200), Job(2000)

Trials = Mapping[tuple[System, Job], Sequence[Trial]]


@dataclass(frozen=True)
class Target:
    """Fleet's median is at most `limit`: as it stands, or as a share of the best median among `peers`."""

    limit: float
    peers: tuple[System, ...] = ()
    whose: str = ""


@dataclass(frozen=True)
class Figure:
    """`read` takes one trial of each of `jobs`, and gives one value or more."""

    key: str
    title: str
    decimals: int
    jobs: tuple[Job, ...]
    read: Callable[..., list[float]]
    targets: tuple[Target, ...]
    systems: tuple[System, ...] = SYSTEMS

    def values(self, system: System, trials: Trials) -> list[float]:
        repeats = zip(*(trials[system, job] for job in self.jobs), strict=True)
        return [value for repeat in repeats for value in self.read(*repeat)]

    def standings(self, trials: Trials) -> Iterator[tuple[Target, float, bool]]:
        """Each target, with what Fleet reached in its terms, and whether that meets it."""
        for target in self.targets:
            best = min((median(self.values(peer, trials)) for peer in target.peers), default=1)
            reached = median(self.values(FLEET, trials)) / best
            yield target, reached, reached <= target.limit


def _cpu_a_call(wide: Trial) -> list[float]:
    return [1000 * (wide.cpu - wide.seen[Call("plan")].cpu) / len(wide.seen)]


def _plan_to_last_verdict(trial: Trial) -> float:
    last = max(seen.answered for call, seen in trial.seen.items() if call.kind == "verdict")
    return last - trial.seen[Call("plan")].answered


def _over_critical_path(wide: Trial) -> list[float]:
    return [_plan_to_last_verdict(wide) / ((WORKER_CALLS + 1) * wide.job.delay)]


def _cpu_at_turn_50(deep: Trial) -> list[float]:
    before, after = (deep.seen[Call("work", 0, 2, turn)].cpu for turn in (45, 55))
    return [1000 * (after - before) / 10]


def _launches(*trials: Trial) -> list[float]:
    return [each.seen[Call("plan")].arrived - each.launched for each in trials]


def _growth(small: Trial, large: Trial) -> list[float]:
    return [
        (large.ended - large.seen[Call("plan")].arrived) / (small.ended - small.seen[Call("plan")].arrived)
    ]


def _calls_for_the_run(*trials: Trial) -> list[float]:
    """The calls that are neither a worker's nor the one grading of an attempt."""
    return [sum(call.kind not in ("work", "verdict") for call in each.seen) for each in trials]


def _root_prompt_growth(small: Trial, large: Trial) -> list[float]:
    return [max(large.seen[call].size / small.seen[call].size for call in (Call("plan"), Call("summary")))]


def _best_peer(share: float) -> tuple[Target]:
    return (Target(share, PEERS, "the best peer"),)


FIGURES = (
    Figure(
        "cpu",
        "CPU a call at 200 parts, ms",
        2,
        (WIDE,),
        _cpu_a_call,
        (Target(0.25, AS_DOCUMENTED, "the best peer as documented"), Target(0.5, (TUNED,), "the tuned peer")),
    ),
    Figure("stream", "CPU a streamed call at 200 parts, ms", 2, (STREAMED,), _cpu_a_call, _best_peer(0.2)),
    Figure(
        "wait",
        "Plan to last verdict, over the critical path",
        2,
        (WIDE,),
        _over_critical_path,
        (Target(1.1),),
    ),
    Figure("turn", "CPU a call at turn 50, ms", 2, (DEEP,), _cpu_at_turn_50, _best_peer(0.25)),
    Figure("memory", "Peak memory at 200 parts, MB", 0, (WIDE,), lambda t: [t.megabytes], _best_peer(0.75)),
    Figure("launch", "Launch to first request, s", 2, (WIDE, DEEP), _launches, _best_peer(0.35)),
    Figure("growth", "Time for 2,000 parts over 200", 1, (SMALL, LARGE), _growth, (Target(12),), (FLEET,)),
    Figure(
        "calls",
        "Calls beyond the workers' and one for each graded attempt",
        0,
        (DEEP, LARGE),
        _calls_for_the_run,
        (Target(3),),
        (FLEET,),
    ),
    Figure(
        "prompts",
        "Size of the root's prompts, 2,000 parts over 200",
        2,
        (SMALL, LARGE),
        _root_prompt_growth,
        (Target(1),),
        (FLEET,),
    ),
)
