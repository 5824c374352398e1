"""What keeps a compiled step current costs, what recording it takes, and how a saved one runs.

Usage: ./dev python benchmarks/replays.py

All on one thread. The memory is the growth of a fresh process's peak resident size in three steps.
"""

import multiprocessing
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from measures import Work, seconds

import aleator as al
from aleator.distributions import Bernoulli

Model = Callable[[al.Graph], None]


def ratio(first: Work, second: Work, block: int) -> float:
    def timed(work: Work) -> float:
        return seconds(lambda: [work() for _ in range(block)])

    return statistics.median(timed(first) / timed(second) for _ in range(30))


def guard_share(width: int, batch: int) -> float:
    """The guard is timed between steps, so that it finds the caches as cold as it would."""
    pairs = ((torch.nn.Linear(width, width), torch.nn.Tanh()) for _ in range(50))
    network, x = (
        torch.nn.Sequential(*(m for pair in pairs for m in pair)),
        torch.randn(batch, width),
    )
    step = al.compile(lambda graph: graph.add_cost("cost", network(x).square().mean()))
    assert step.verify()
    watch = step._cache.last_call(step)[0]
    shares = []
    for _ in range(100):
        guard = seconds(lambda: watch.holds(None))
        shares.append(guard / (guard + seconds(step)))
    return statistics.median(shares)


def chain(length: int) -> tuple[Model, torch.Tensor]:
    weight = torch.tensor(0.5, requires_grad=True)

    def model(graph: al.Graph) -> None:
        state = torch.ones(())
        for _ in range(length):
            state = (graph.sample("z", Bernoulli(logits=state * weight)) - state).tanh()
            graph.add_cost("cost", state.square())

    return model, weight


def share_of_first_check(model: Model) -> float:
    """Later checks come at longer intervals, so the first has the largest share."""
    step = al.compile(model, particles=4)
    step(), step(), step()
    watch, start = step._cache.last_call(step)[0], time.perf_counter()
    # A check makes a watch, and drops the older ones that no recording uses.
    while True:
        last = seconds(step)
        if max(step._watches) > watch.number:
            return last / (time.perf_counter() - start)


def loaded_over_compiled() -> float:
    model, weight = chain(1000)
    step = al.compile(model, particles=4)
    assert step.verify()
    with tempfile.TemporaryDirectory() as folder:
        step.save(Path(folder) / "step", {"weight": weight})
        return ratio(al.LoadedStep.load(Path(folder) / "step"), step, 20)


def agents(count: int) -> tuple[Model, int]:
    rates = torch.tensor([-2.0, -1.5], requires_grad=True)
    contacts, first = torch.randint(count, (count, 8)), (torch.rand(count) < 0.05).float()

    def model(graph: al.Graph) -> None:
        ill = first
        for _ in range(10):
            chance = -torch.expm1(-rates[0].exp() * ill[contacts].sum(-1) - 1e-3)
            caught = graph.sample("caught", Bernoulli(probs=chance))
            cured = graph.sample("cured", Bernoulli(logits=rates[1].expand(count)))
            ill = ill * (1 - cured) + (1 - ill) * caught
            graph.add_cost("ill", ill.mean())

    return model, 32


def critic(steps: int) -> tuple[Model, int]:
    weights = torch.tensor([0.1, 0.2], requires_grad=True)
    buffers = torch.randn(steps, 8), torch.rand(steps, 8).round(), torch.rand(steps, 8) < 0.01

    def model(graph: al.Graph) -> None:
        plates = [al.Plate("time", steps, ordered=True), al.Plate("environment", 8)]
        state, action, ends = (al.wrap(buffer, plates) for buffer in buffers)
        baseline = al.Critic(weights[1] * state, 0.99, 0.95, terminated=ends)
        graph.score("action", Bernoulli(logits=weights[0] * state), action, baseline)
        graph.add_cost("cost", (action - state).square())

    return model, 1


def peak_growth(build: Callable[[int], tuple[Model, int]], size: int, compiles: bool) -> int:
    def peak() -> int:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    def run(model: Model, particles: int) -> None:
        step = al.compile(model, particles)
        for _ in range(3):
            if compiles:
                step()
            else:
                model(graph := al.Graph(particles))
                graph.backward()
                del graph

    torch.set_num_threads(1)
    run(*build(50))
    model, particles = build(size)
    before = peak()
    run(model, particles)
    return peak() - before


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for width, batch in ((64, 32), (8, 4)):
        print(
            f"Guard of 100 modules, width {width}, batch {batch}: {guard_share(width, batch):.2%}"
        )
    for length in (1, 100):
        print(f"First check, {length} draws: {share_of_first_check(chain(length)[0]):.2%}")
    print(f"First check, 1,000 agents: {share_of_first_check(agents(1000)[0]):.2%}")
    print(f"Loaded, over compiled: {loaded_over_compiled():.2f}")
    for build, size in ((agents, 10_000), (critic, 100_000)):
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            ours, plain = (pool.apply(peak_growth, (build, size, way)) for way in (True, False))
        print(f"Memory of recording, over uncompiled, {build.__name__}: {ours / plain:.2f}")


if __name__ == "__main__":
    main()
