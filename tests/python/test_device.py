"""Everything on the stand-in device, against the CPU from the same random numbers."""

import contextlib
import copy
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
import torch.distributions as D
import torch.nn.functional as F
from device_models import ESTIMATORS, FAULTS, coins, model, normal, one_hot, small_model, step
from stand_in import DEVICE, HAS_GRAPHS, logged
from test_distributions import FAMILIES, make
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as A


@pytest.fixture(autouse=True)
def no_check_is_left_failing():
    yield
    al.Graph.check()


def on_both(compute, **tolerance):
    """`compute(device)` returns tensors."""
    results = []
    for device in ("cpu", DEVICE):
        torch.manual_seed(0)
        results.append([t.detach().cpu() for t in compute(device)])
    assert_close(results[1], results[0], equal_nan=True, **tolerance)


def test_the_stand_in_is_as_strict_as_cuda():
    x = torch.ones(2, device=DEVICE, requires_grad=True)
    assert_close((x * torch.tensor(2.0)).cpu(), torch.full([2], 2.0))
    with pytest.raises(RuntimeError, match="device"):
        x + torch.ones(2)
    with pytest.raises(RuntimeError, match=r"device|on the CPU"):
        torch.stack([x[0], torch.tensor(1.0)])
    with pytest.raises(RuntimeError, match="generator"):
        torch.rand(2, device=DEVICE, generator=torch.Generator())
    threads, y = [], x * 2
    y.register_hook(lambda _: threads.append(threading.get_ident()))
    y.sum().backward()
    assert threads != [threading.get_ident()]
    with logged() as log:
        x.sum().item(), x.tolist(), x.nonzero(), x.exp().view(1, 2)
    assert len(log.reads) == 3 and "aten::exp" in log.kernels and "aten::view" not in log.kernels


def test_no_estimator_is_left_out():
    kinds = {
        kind.__name__ for kind in al.Estimator.__subclasses__() if "aleator" in kind.__module__
    }
    assert kinds <= set(ESTIMATORS)


def test_a_simulator_with_lanes_and_merges():
    def simulate(device):
        theta = torch.tensor(0.3, dtype=torch.float64).to(device).requires_grad_()
        graph, x = al.Graph(particles=20), torch.ones((), dtype=torch.float64).to(device)
        for _ in range(5):
            with graph.mask(x < 4):
                born = graph.sample("born", A.Poisson(theta * x), al.Coupled())
                x = al.merge(born + graph.sample("left", A.Binomial(x, logits=theta)))
                graph.add_cost("x", x)
        return graph.backward(), theta.grad

    on_both(simulate)


@pytest.mark.parametrize("by_surrogate", [False, True])
@pytest.mark.parametrize("particles", [1, 3])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators_give_the_cpus_answers(name, particles, by_surrogate):
    def three_steps(device):
        (make_estimator, family), model = ESTIMATORS[name], small_model(device)
        estimator, results = make_estimator(device), []
        for _ in range(3):
            results += step(*model, family, estimator, by_surrogate, particles=particles)
        assert all(t.device == model[0].device for t in results)
        return [*results, *estimator.state_dict().values()]

    on_both(three_steps)


def test_evidence_and_merges_give_the_cpus_answers():
    def compute(device):
        (theta, data), graph = small_model(device), al.Graph()
        rows = al.independent(data, 0, "data")
        logits, count = theta * rows, 0
        for x in rows:
            with graph.mask(x < 0.9):
                z = graph.sample("z", A.Categorical(logits=logits), al.Marginalize())
                graph.observe("x", A.Normal(theta[z], 1.0), x)
            logits, count = theta * z, al.merge(count + z)
        graph.factor("even", (count % 2 == 0).log())
        answers = [graph.posterior(z), *graph.decode()["z"], *graph.sample_posterior()["z"]]
        graph.add_cost("nll", -graph.log_marginal())
        graph.add_cost("count", count)
        return [graph.backward(), theta.grad, *map(al.unwrap, answers)]

    on_both(compute)


def documented_reads():
    rows = (Path(__file__).parents[2] / "docs/devices.md").read_text().split("| Reads |")[1]
    cells = [line.split("|") for line in rows.split("\n\n")[0].splitlines()[2:]]
    return {name: row[2:] for row in cells for name in row[1].split("`")[1::2]}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_manual_lists_each_estimators_reads(name):
    (make_estimator, family), model = ESTIMATORS[name], small_model(DEVICE, torch.float32)
    estimator = make_estimator(DEVICE)
    al.Graph.check()
    reads = []
    # The first step at each shape also tries the batching rules.
    for _ in range(6):
        with logged() as log:
            step(*model, family, estimator)
        reads.append(log.reads)
    assert min(map(len, reads)) == int(documented_reads()[name][0]), reads


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_manual_lists_each_compiled_estimators_reads(name):
    (make_estimator, family), (theta, data) = ESTIMATORS[name], small_model(DEVICE, torch.float32)
    estimator = make_estimator(DEVICE)
    compiled = al.compile(lambda graph: model(graph, theta, data, family, estimator))
    logs = []
    for _ in range(12):
        with logged() as log:
            compiled()
        logs.append(log)
    _, reads, is_graph = (cell.strip() for cell in documented_reads()[name][:3])
    best = min(reversed(logs), key=lambda log: len(log.reads))
    assert len(best.reads) == int(reads), (best.reads, compiled.why_uncompiled)
    assert ("graph" in best.kernels) == (is_graph == "yes" and HAS_GRAPHS), compiled.why_unfused


def moved(value, device):
    if isinstance(value, torch.Tensor):
        return value.detach().to(device).requires_grad_()
    return value


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("name", FAMILIES)
def test_distributions_give_the_cpus_answers(name):
    def everything(device):
        keywords = {
            key: moved(torch.tensor(value), device) if isinstance(value, list) else value
            for key, value in FAMILIES[name][0].items()
        }
        d = getattr(A, name)(**keywords)
        z, log_prob = d.sample_with_log_prob((3,))
        calls = [
            lambda: d.log_prob(z),
            lambda: d.prob(z),
            lambda: d.cdf(z),
            lambda: d.icdf(torch.full_like(z, 0.3)),
            lambda: d.mean,
            lambda: d.variance,
            lambda: d.mode,
            lambda: A.kl_divergence(d, d.expand((2, *d.batch_shape))),
            d.entropy,
            d.enumerate_support,
            *([d.rsample] if d.has_rsample else []),
        ]
        results = [z, log_prob]
        for call in calls:
            try:
                results.append(call())
            except NotImplementedError as error:
                assert "has no" in str(error) or "no closed form" in str(error)
        assert all(t.device == z.device for t in results)
        graph = al.Graph(particles=4)
        graph.add_cost("c", graph.sample("z", d).sin().sum())
        results.append(graph.backward())
        tensors = [t for t in keywords.values() if isinstance(t, torch.Tensor)]
        return results + [t.grad for t in tensors if t.grad is not None]

    assert make(A, name).batch_shape == (2,)
    on_both(everything)


def test_composite_distributions():
    def compute(device):
        theta, data = small_model(device)
        mixture = A.MixtureSameFamily(A.Categorical(logits=theta), A.Normal(data, 1.0))
        squashed = A.TransformedDistribution(
            A.Independent(normal(theta), 1),
            [A.AffineTransform(theta, 2.0), A.CorrCholeskyTransform()],
        )
        draws = [(d, d.sample((2,))) for d in (mixture, squashed)]
        return [t for d, z in draws for t in (z, d.log_prob(z), d.log_prob(z.clone()))]

    on_both(compute)


class Vae(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = torch.nn.Linear(12, 5), torch.nn.Linear(5, 12)
        self.register_buffer("batch", torch.rand(8, 12))
        self.register_buffer("prior", torch.zeros(5))

    def with_aleator(self):
        graph = al.Graph()
        x = al.independent(self.batch, 0, "data")
        q = A.Bernoulli(logits=self.encoder(x))
        z = graph.sample("z", q, al.ScoreFunction(4))
        graph.add_cost("reconstruction", (self.decoder(z) - x).square().sum())
        graph.add_cost("kl", A.kl_divergence(q, A.Bernoulli(logits=self.prior)).sum())
        self.z = al.unwrap(z)
        return graph.backward()

    def by_hand(self, z=None):
        logits = self.encoder(self.batch)
        p = logits.sigmoid()
        z = torch.bernoulli(p.detach()[:, None].expand(-1, 4, -1)) if z is None else z
        cost = (self.decoder(z) - self.batch[:, None]).square().sum(2)
        kl = p * (logits - self.prior) + F.logsigmoid(-logits) - F.logsigmoid(-self.prior)
        log_q = F.logsigmoid(logits[:, None] * (2 * z - 1)).sum(2)
        advantage = (cost.detach() - cost.detach().mean(1, keepdim=True)) * (4 / 3)
        loss = cost.mean() + kl.sum(1).mean()
        (loss + (advantage * log_q).mean()).backward()
        return loss.detach()


def test_the_readmes_vae_step_reads_nothing_and_launches_little_more_than_by_hand():
    model = Vae().to(DEVICE)
    twin = copy.deepcopy(model)
    with logged() as ours:
        loss = model.with_aleator()
    assert_close(loss.cpu(), twin.by_hand(model.z).cpu())
    for a, b in zip(model.parameters(), twin.parameters(), strict=True):
        assert_close(a.grad.cpu(), b.grad.cpu())
    twin.zero_grad()
    with logged() as theirs:
        twin.by_hand()
    assert ours.reads == theirs.reads == []
    assert len(ours.kernels) <= 1.5 * len(theirs.kernels), (ours.kernels, theirs.kernels)


def faulty_step(name, **options):
    (family, factor, _), (theta, _) = FAULTS[name], small_model(DEVICE)
    graph = al.Graph(2, **options)
    graph.add_cost("c", graph.sample("z", family(theta, torch.tensor(True))).sum() * factor)
    return graph


@pytest.mark.parametrize("name", FAULTS)
def test_a_failed_check_shows_in_the_cost_at_once_and_is_raised_within_100_steps(name):
    al.Graph.check()
    with logged() as log:
        loss = faulty_step(name).backward()
    assert log.reads == [] and loss.isnan()
    model, steps = small_model(DEVICE), 0
    with pytest.raises(RuntimeError, match=FAULTS[name][2] + ".*earlier step"), logged():
        for steps in range(1, 200):  # noqa: B007
            step(*model, coins, al.ScoreFunction(2))
    assert steps == 100
    assert step(*model, coins, al.ScoreFunction(2))[0].isfinite()


@pytest.mark.parametrize("name", FAULTS)
def test_a_failed_check_can_be_read_sooner(name):
    with pytest.raises(RuntimeError, match=FAULTS[name][2]):
        faulty_step(name, strict=True).backward()
    for read in (al.Graph.costs, lambda graph: graph.check()):
        graph = faulty_step(name)
        graph.backward()
        with pytest.raises(RuntimeError, match=FAULTS[name][2]):
            read(graph)


def test_a_hundred_steps_read_once():
    model = small_model(DEVICE)
    al.Graph.check()
    with logged() as log:
        for _ in range(101):
            step(*model, normal, al.ScoreFunction(2))
    assert len(log.reads) == 1


def test_a_failed_check_spoils_its_own_graph_each_time_and_no_later_one():
    graph = faulty_step("scale")
    assert graph.surrogate().isnan() and graph.backward().isnan()
    faulty_step("probs")
    assert step(*small_model(DEVICE), normal, al.Pathwise())[0].isfinite()
    with pytest.raises(ValueError, match="scale"):
        graph.check()


def test_steps_that_take_no_gradient_read_their_checks_too():
    with pytest.raises(ValueError, match="scale"), torch.no_grad():
        for _ in range(101):
            faulty_step("scale")


SCALARS = [
    name
    for name, (keywords, _) in FAMILIES.items()
    if make(A, name).event_shape == () and "Categorical" not in name
]


@pytest.mark.parametrize("name", SCALARS)
def test_a_distribution_of_numbers_meets_the_devices_tensors(name):
    def compute(device):
        keywords = FAMILIES[name][0]
        prior = getattr(A, name)(
            **{k: v[0] if isinstance(v, list) else v for k, v in keywords.items()}
        )
        d = getattr(A, name)(**{k: torch.tensor(v).to(device) for k, v in keywords.items()})
        results = [prior.log_prob(prior.sample((3,)).to(device))]
        with contextlib.suppress(NotImplementedError):
            results += [A.kl_divergence(d, prior), A.kl_divergence(prior, d)]
        return results

    on_both(compute)


def test_the_hosts_noise_does_without_a_generator_of_the_device():
    with al.Graph(generator=torch.Generator(DEVICE)):
        order = torch.randperm(9)
    torch.manual_seed(0)
    assert order.equal(torch.randperm(9))


def test_a_beam_search_stays_on_one_device():
    graph, search = al.Graph(), al.StochasticBeamSearch(2)
    graph.sample("z", coins(torch.zeros(2)), search)
    with pytest.raises(RuntimeError, match=r"'y'.*move its parameters"):
        graph.sample("y", coins(torch.zeros(2, device=DEVICE)), search)


def test_outside_a_step_checks_are_read_at_once():
    step(*small_model(DEVICE), coins, al.ScoreFunction(2))
    with pytest.raises(ValueError, match="scale must be positive"):
        A.Normal(0.0, -torch.ones(2, device=DEVICE))


def test_a_value_outside_the_classes_is_reported_and_indexes_nothing():
    graph = al.Graph()
    A.Categorical(logits=torch.zeros(3, device=DEVICE)).log_prob(torch.tensor(7, device=DEVICE))
    with pytest.raises(ValueError, match="last class"):
        graph.check()


@pytest.mark.parametrize("by_surrogate", [False, True])
@pytest.mark.parametrize("name", ["ScoreFunction", "Enumerate", "Learned", "Rebar", "DisArm"])
@pytest.mark.parametrize("draws_on_cpu", [False, True])
def test_costs_and_draws_on_the_cpu_beside_the_devices(draws_on_cpu, name, by_surrogate):
    def compute(device):
        theta, _ = small_model("cpu" if draws_on_cpu else device)
        graph = al.Graph(particles=2)
        z = graph.sample("z", coins(theta), ESTIMATORS[name][0](device))
        graph.add_cost("host", (z.cpu() * theta.cpu()).sum().square())
        graph.add_cost("device", z.to(device).sum().sin())
        graph.add_cost("number", 2.5)
        if not by_surrogate:
            return graph.backward(), theta.grad, *graph.costs().values()
        loss = graph.surrogate()
        return loss, *torch.autograd.grad(loss, theta)

    on_both(compute)


@pytest.mark.parametrize("family", [coins, one_hot, normal, lambda t: D.Normal(t, 1.0)])
def test_a_generator_of_the_device(family):
    def compute(device):
        generator = torch.Generator(device).manual_seed(5)
        state = torch.get_rng_state(), torch.standin.get_rng_state()
        results = step(*small_model(device), family, al.ScoreFunction(3), generator=generator)
        assert_close((torch.get_rng_state(), torch.standin.get_rng_state()), state)
        return results

    on_both(compute)


@pytest.mark.parametrize("name", ["MovingAverage", "Learned", "Rebar", "Relax", "GumbelSoftmax"])
def test_learned_state_moves_with_its_module(name):
    def holder(device):
        return torch.nn.ModuleDict({"estimator": ESTIMATORS[name][0](device)}).to(device)

    def compute(device):
        family, first, second = ESTIMATORS[name][1], holder("cpu"), holder(device)
        step(*small_model("cpu"), family, first.estimator)
        second.load_state_dict(first.to(device).state_dict())
        torch.manual_seed(1)
        results = step(*small_model(device), family, second.estimator)
        assert {t.device.type for t in second.state_dict().values()} == {torch.device(device).type}
        return *results, *second.state_dict().values()

    on_both(compute)


def sampling_layer(graph, t):
    return (graph.sample("z", coins(t), al.ScoreFunction(3)) * t).sin()


def unmodified_layer(graph, t):
    z = D.Categorical(logits=t).sample() + torch.bernoulli(t.sigmoid())
    return F.dropout(z + D.Normal(t, 1.0).rsample() + torch.randn_like(t), 0.0).sin()


@pytest.mark.parametrize("by_surrogate", [False, True])
@pytest.mark.parametrize("layer", [sampling_layer, unmodified_layer])
def test_a_checkpoint_is_recomputed_on_autograds_thread(layer, by_surrogate):
    def compute(device):
        theta, _ = small_model(device)
        with al.Graph() as graph:
            graph.add_cost("c", checkpoint(layer, graph, theta, use_reentrant=False).sum())
        graph.surrogate().backward() if by_surrogate else graph.backward()
        return [theta.grad]

    on_both(compute)


def test_a_mode_sees_the_backward_pass():
    class Names(al.Mode):
        def handle(self, call):
            names.append(call.name)
            return call.run()

    names, (theta, _) = [], small_model(DEVICE)
    with Names():
        theta.sin().sum().backward()
    with al.Trace(backward=True) as trace:
        theta.sin().sum().backward()
    assert "aten::cos" in names and "aten::cos" in [call.name for call in trace.calls]
    assert torch.autograd.is_multithreading_enabled()


def test_a_batching_rule_is_tried_once_for_each_signature():
    def reads(values, **options):
        with logged() as log:
            result = al.independent(values, 0, "data").diag_embed(**options)
        assert_close(al.unwrap(result).cpu(), values.cpu().diag_embed(**options))
        return len(log.reads)

    values = torch.randn(4, 7).to(DEVICE)
    assert reads(values) > 0 and reads(values * 2) == 0
    assert reads(values, offset=1) > 0 and reads(values[:, :5]) > 0 and reads(values, offset=1) == 0


def test_the_checker():
    theta, _ = small_model(DEVICE)

    def model(graph, estimator):
        graph.add_cost("c", graph.sample("z", coins(theta), estimator).sum().pow(4))

    estimators = [al.ScoreFunction(4), al.StraightThrough()]
    report = al.check_estimators(model, [theta], estimators, runs=200, particles=200)
    assert [check.finding for check in report.checks] == ["unbiased", "biased"]


@pytest.mark.parametrize("bits", range(1, 8))
def test_packed_tensors(bits, tmp_path):
    values = torch.randint(1 << bits, (5, 7, 3), dtype=torch.uint8)

    def compute(device):
        packed = al.pack(values.to(device), bits)
        results = [al.packed_bytes(packed).clone(), al.unpack(packed[1:, ::2].transpose(0, 2))]
        packed[2, 1:6:2] = 1
        packed[torch.tensor([0, 4]).to(device), :, 1] = 0
        packed.permute(2, 0, 1)[2].copy_(packed[:, :, 0].clone())
        derived = [packed, packed[3:3], torch.cat([packed, packed]), packed.flatten()[5:]]
        assert all(al.packed_bits(t) == bits and t.device == results[0].device for t in derived)
        return *results, al.packed_bytes(packed), packed.float().mean(0), *map(al.unpack, derived)

    on_both(compute)
    packed = al.pack(values, bits).to(DEVICE)
    al.save_packed(packed, tmp_path / "packed")
    for back in (packed.cpu(), al.load_packed(tmp_path / "packed"), copy.deepcopy(packed).cpu()):
        assert al.packed_bits(back) == bits and al.unpack(back).equal(values)
    with pytest.raises(RuntimeError, match="does not fit"):
        packed[0] += 1 << bits
    assert al.unpack(packed).cpu().equal(values)


def ppo_step(device, clip=0.2):
    row, time = al.Plate("row", 3), al.Plate("time", 7, ordered=True)
    leaves = [torch.randn(3, 7, *more).to(device).requires_grad_() for more in ([4], [])]
    numbers, flags = torch.randn(3, 3, 7).to(device), (torch.rand(3, 3, 7) < 0.25).to(device)
    action = torch.randint(4, (3, 7)).to(device)
    logits, value, cost, after, old, dead, terminated, truncated, action = (
        al.wrap(t, [row, time]) for t in (*leaves, *numbers, *flags, action)
    )
    with logged() as log:
        graph = al.Graph()
        with graph.mask(~dead):
            critic = al.Critic(value, 0.9, 0.8, after, terminated=terminated, truncated=truncated)
            graph.score("a", A.Categorical(logits=logits), action, critic, -1 + old / 4, clip)
            graph.add_cost("step", cost)
        graph.add_cost("end", al.sum(cost, time).sin())
        loss = graph.backward()
    return [loss, *(t.grad for t in leaves)], log.reads


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("clip", [None, 0.2])
def test_a_policys_update_gives_the_cpus_answers_and_reads_once(clip):
    on_both(lambda device: ppo_step(device, clip)[0])
    # Whether anything that the mask cleared is NaN.
    assert min(len(ppo_step(DEVICE, clip)[1]) for _ in range(3)) == 1


@pytest.mark.parametrize("family", [A.PlackettLuce, A.KSubset])
def test_routers_give_the_cpus_answers(family):
    inputs = torch.randn(4, 64, 64), torch.randn(32, 4)

    def route(device):
        table, logits = (t.to(device, copy=True).requires_grad_() for t in inputs)
        graph = al.Graph()
        z = graph.sample("z", family(al.independent(logits, 0, "data"), 2))
        first = z[0] if family is A.PlackettLuce else z.argmax()
        graph.add_cost("cost", (table[first] @ table[0, 0]).sin().mean())
        return graph.backward(), table.grad, logits.grad

    on_both(route)


MERGES_AFTER_A_CHECKPOINT = """
import faulthandler

import torch
from stand_in import DEVICE
from torch.utils.checkpoint import checkpoint

import aleator as al

faulthandler.dump_traceback_later(30, exit=True)
theta = torch.tensor([1.0, 1.0], device=DEVICE, requires_grad=True)
allowed = torch.tensor([1.0, 1.0, 0.0], device=DEVICE)
graph = al.Graph()
probs = checkpoint(
    lambda t: torch.cat([t, t[:1]]).square() * allowed, al.wrap(theta), use_reentrant=False
)
z = graph.sample("z", al.distributions.Categorical(probs=probs), al.Marginalize())
graph.add_cost("cost", al.merge(z).float())
cost = graph.backward()
# The expected cost is theta[1]^2 / (theta[0]^2 + theta[1]^2).
torch.testing.assert_close(cost.cpu(), torch.tensor(0.5))
torch.testing.assert_close(theta.grad.cpu(), torch.tensor([-0.5, 0.5]))
"""


def test_merge_differentiates_through_a_checkpoint_without_a_deadlock():
    """merge takes a backward pass to see whether a probability of 0 has a derivative. The device's
    thread then repeats the checkpoint, which needs the locks of its tracked tensors."""
    command = [sys.executable, "-c", MERGES_AFTER_A_CHECKPOINT]
    subprocess.run(command, check=True, cwd=Path(__file__).parent, timeout=300)
