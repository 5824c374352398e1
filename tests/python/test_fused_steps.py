"""Simulators as fused, rolled code, against the same steps uncompiled."""

import pytest
import torch
from compiled_steps import assert_trains_alike, no_inputs, variable
from torch.testing import assert_close

import aleator as al
import aleator.distributions as D


def births_and_deaths(steps=30):
    rates = variable(1.0, 0.1)

    def model(graph):
        size = torch.tensor(10.0, dtype=torch.float64)
        for _ in range(steps):
            total = rates[0].abs() + rates[1].abs() * size
            size = size + 2 * graph.sample("born", D.Bernoulli(probs=rates[0].abs() / total)) - 1
            graph.add_cost("area", size * graph.sample("wait", D.Exponential(total)) / 1000)

    return model, [rates], no_inputs


def barrier_option():
    volatility = variable(0.3)

    def model(graph):
        price, alive = torch.ones((), dtype=torch.float64), torch.tensor(True)
        for _ in range(12):
            price = price * graph.sample("move", D.Normal(0.0, volatility / 4)).exp()
            with graph.soften(0.05):
                alive = alive & (price < 1.3)
        graph.add_cost("payoff", (price - 1).relu() * alive)

    return model, [volatility], no_inputs


def epidemic():
    """A rate for each day of the week, and a number that differs in each round."""
    rates = variable(*[-1.0] * 7)

    def model(graph):
        s, i = torch.tensor([990.0, 10.0], dtype=torch.float64)
        for day in range(25):
            chance = -torch.expm1(-rates[day % 7].exp() * i / 1000)
            ill = graph.sample("ill", D.Binomial(s, probs=chance), al.Smoothed())
            s, i = s - ill, i + ill + graph.sample("arrived", D.Poisson(chance * day + 1))
            graph.add_cost("infected", 0.9**day * i / 1000)

    return model, [rates], no_inputs


def agents():
    rate, contacts = variable(-2.0), torch.randint(50, (50, 3))

    def model(graph):
        ill = (torch.arange(50) < 5).double()
        for _ in range(8):
            chance = -torch.expm1(-rate.exp() * ill[contacts].sum(-1) - 1e-3)
            ill = ill + (1 - ill) * graph.sample("caught", D.Bernoulli(probs=chance))
            graph.add_cost("ill", ill.mean())

    return model, [rate], no_inputs


def recurrent_network():
    weight = torch.randn(6, 6, dtype=torch.float64).requires_grad_()

    def model(graph):
        state = torch.ones(6, dtype=torch.float64)
        for _ in range(15):
            state = graph.sample("units", D.Bernoulli(logits=weight @ state)) - state.tanh()
            graph.add_cost("activity", state.mean().square())

    return model, [weight], no_inputs


def markov_chain(estimator):
    moves, series = (
        torch.randn(4, 4, dtype=torch.float64).requires_grad_(),
        torch.randn(20).double(),
    )

    def model(graph):
        logits = moves[0]
        for x in series:
            z = graph.sample("z", D.Categorical(logits=logits), estimator)
            graph.add_cost("error", (z - x).square() / 20)
            logits = moves[z]

    return model, [moves], no_inputs


def pendulum():
    """A state of several numbers, a loop within the loop, and a buffer that is filled in parts."""
    gain, log = variable(0.5, -0.3), torch.nn.Module()
    log.register_buffer("pushes", torch.zeros(10, dtype=torch.float64))

    def model(graph):
        state = torch.tensor([0.1, 0.0], dtype=torch.float64)
        for t in range(10):
            push = graph.sample("push", D.Normal(gain @ state, 0.3))
            log.pushes[t] = log.pushes[t - 1] / 2 + al.average(push).detach()
            for _ in range(8):
                speed = state[1] + 0.05 * (push - state[0].sin())
                state = torch.stack([state[0] + 0.05 * speed, speed])
            graph.add_cost("angle", -state[0].cos())

    return model, [gain], no_inputs, log


SIMULATORS = {
    "births and deaths": births_and_deaths,
    "barrier option": barrier_option,
    "epidemic": epidemic,
    "agents": agents,
    "recurrent network": recurrent_network,
    "sampled classes": lambda: markov_chain(al.ScoreFunction()),
    "pendulum": pendulum,
}


@pytest.mark.parametrize("particles", [3, 4099])
@pytest.mark.parametrize("name", SIMULATORS)
def test_a_seed_gives_the_uncompiled_run(name, particles):
    step = assert_trains_alike(SIMULATORS[name], particles, steps=4, fuse=particles < 4 or None)
    assert step.backend == "fused" and step.why_unfused == ""


@pytest.mark.parametrize("estimator", [al.Marginalize, al.Coupled])
def test_other_estimators(estimator):
    step = assert_trains_alike(lambda: markov_chain(estimator()), 2, steps=4, fuse=True)
    assert step.backend == "fused"


def test_the_result_is_the_same_on_any_number_of_threads():
    theta = torch.tensor([0.3, 0.1], requires_grad=True)

    def model(graph):
        x = torch.zeros(())
        for _ in range(10):
            x = x + graph.sample("x", D.Normal(theta[0] - x, 1.0))
            graph.add_cost("c", x * graph.sample("z", D.Bernoulli(logits=theta[1] * x)))

    step, seen = al.compile(model, particles=16_387), []
    step(), step()
    try:
        for threads in (1, 2, 3):
            torch.set_num_threads(threads)
            torch.manual_seed(0)
            theta.grad = None
            seen.append((step(), theta.grad))
    finally:
        torch.set_num_threads(1)
    assert step.backend == "fused"
    assert_close(seen[1:], [seen[0]] * 2, rtol=0, atol=0)


@pytest.mark.parametrize("size", [5, 70_001])
@pytest.mark.parametrize("fault", ["chance", "rate", "index", "unread index"])
def test_a_guard_in_a_kernel_gives_the_usual_error_and_changes_nothing(fault, size):
    table, total = torch.rand(3, requires_grad=True), torch.zeros(size)

    def model(graph, chance, rate, index, unread):
        total.add_(1)
        table[unread]
        count = graph.sample("n", D.Poisson(rate))
        graph.add_cost(
            "c", (graph.sample("z", D.Binomial(count, probs=chance)) * table[index]).sum()
        )

    step = al.compile(model, fuse=True)
    inputs = [torch.full((size,), value) for value in (0.5, 30.0, -1, 2)]
    for _ in range(3):
        step(*inputs)
    assert step.backend == "fused"
    place = ["chance", "rate", "index", "unread index"].index(fault)
    inputs[place][-1] = [1.5, torch.nan, 2**40, -4][place]
    gradient = table.grad.clone()
    with pytest.raises(
        (RuntimeError, IndexError), match=["probs", "rate", "bounds", "bounds"][place]
    ):
        step(*inputs)
    # The uncompiled step has added its own 1 before it threw.
    assert torch.equal(table.grad, gradient) and total.unique().tolist() == [4]


def test_only_a_step_with_enough_work_is_fused_by_default():
    def backend(steps, **options):
        step = al.compile(births_and_deaths(steps)[0], particles=4, **options)
        step(), step()
        assert step.backend == ""
        step()
        return step.backend, step.why_unfused

    assert backend(2) == ("loops", "it has too little work on the CPU to repay compiling")
    assert backend(60) == ("fused", "")
    assert backend(60, fuse=False) == ("loops", "fuse is false")


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("rand_like", []), ("randn_like", []), ("poisson", []), ("binomial", [0.3])],
)
def test_other_devices_and_vmap_draw_with_torchs_samplers(name, parameters):
    ours, theirs = getattr(torch.ops.aleator, name).default, getattr(torch, name)
    inputs = [torch.full((3, 5), value) for value in (7.0, *parameters)]
    ways = (
        lambda: theirs(*inputs),
        lambda: ours._op_dk(torch.DispatchKey.CompositeExplicitAutograd, *inputs),
        lambda: torch.func.vmap(ours, randomness="different")(*inputs),
    )
    draws = [(torch.manual_seed(0), way())[1] for way in ways]
    assert_close(draws[1:], [draws[0]] * 2)
    with pytest.raises(RuntimeError, match="randomness"):
        torch.func.vmap(ours)(*inputs)


def test_a_loaded_step_is_fused(tmp_path):
    model, (rates,), _ = births_and_deaths()
    step = al.compile(model, particles=300)
    step(), step()
    step.save(tmp_path / "step", {"rates": rates})
    loaded = al.LoadedStep.load(tmp_path / "step")
    for seed in range(3):
        torch.manual_seed(seed)
        expected = step()
        torch.manual_seed(seed)
        # Its first run is libtorch's, which rounds otherwise.
        assert_close(loaded(), expected, rtol=1e-9 if seed == 0 else 0, atol=0)
