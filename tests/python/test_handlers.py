"""Handlers, with condition, intervene and collect. Also plates= and reveal."""

import contextlib
import gc
import itertools
import math
import weakref

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as D

pytestmark = pytest.mark.usefixtures("float64")
T = torch.distributions


def parameter(*values):
    return torch.tensor(values if len(values) > 1 else values[0], requires_grad=True)


def chain(graph, logits, means, steps, estimator=None):
    z = torch.tensor(0)
    for _ in range(steps):
        z = graph.sample("z", D.Categorical(logits=logits[z]), estimator)
        x = graph.sample("x", D.Normal(means[z], 1.0))
    return x


def chain_parameters():
    return torch.randn(2, 2, requires_grad=True), parameter(-1.0, 2.0)


def log_joint(logits, means, zs, xs):
    log_p = logits.log_softmax(1)
    steps = zip((0, *zs), zs, xs, strict=False)
    return sum(log_p[a, b] + T.Normal(means[b], 1.0).log_prob(x) for a, b, x in steps)


def test_a_conditioned_chain_has_the_likelihood_of_a_sum_over_its_paths():
    (logits, means), xs = chain_parameters(), torch.randn(4)
    graph = al.Graph()
    with graph.condition({"x": list(xs)}):
        last = chain(graph, logits, means, 4, al.Marginalize())
    graph.add_cost("nll", -graph.log_marginal())
    paths = itertools.product(range(2), repeat=4)
    want = -torch.stack([log_joint(logits, means, zs, xs) for zs in paths]).logsumexp(0)
    assert_close(graph.backward(), want.detach())
    assert_close((logits.grad, means.grad), torch.autograd.grad(want, (logits, means)))
    assert last.item() == xs[-1].item()


def test_an_intervention_adds_no_evidence_and_passes_its_gradient_on():
    (logits, means), xs = chain_parameters(), torch.randn(2)
    graph = al.Graph()
    with graph.intervene({"z": [1, 0]}), graph.condition({"x": list(xs)}):
        chain(graph, logits, means, 2)
    want = T.Normal(means[[1, 0]], 1.0).log_prob(xs).sum()
    assert_close(al.unwrap(graph.log_marginal()), want)

    graph, dose = al.Graph(), parameter(3.0)
    with graph.intervene({"x": dose}):
        graph.add_cost("cost", graph.sample("x", D.Normal(means[0], 1.0)) ** 2)
    assert (graph.backward(), dose.grad, means.grad) == (9, 6, None)


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_blocks_commute(order):
    graph, data = al.Graph(), al.Plate("data", 3)
    x = al.wrap(torch.tensor([0.5, torch.nan, 2.0]), data)
    blocks = [
        graph.collect(),
        graph.condition({"x": x}),
        graph.intervene({"mean": 1.0}),
        graph.mask(~x.isnan()),
    ]
    with contextlib.ExitStack() as stack:
        values = {i: stack.enter_context(blocks[i]) for i in order}[0]
        graph.sample("x", D.Normal(graph.sample("mean", D.Normal(0.0, 1.0)), 1.0))
    want = T.Normal(1.0, 1.0).log_prob(torch.tensor([0.5, 0, 2.0])) * torch.tensor([1, 0, 1])
    assert_close(al.unwrap(graph.log_marginal()), want)
    assert list(values) == ["mean", "x"]
    assert_close(al.unwrap(values["x"][0]), al.unwrap(x), equal_nan=True)


def test_the_innermost_block_gives_a_draw_its_value():
    graph = al.Graph()
    with graph.condition({"z": 1.0}), graph.intervene({"z": 2.0}):
        assert graph.sample("z", D.Normal(0.0, 1.0)).item() == 2
    assert "evidence" not in repr(graph)


def test_a_value_takes_the_form_of_its_draw_and_is_copied():
    graph, data, given = al.Graph(), al.Plate("data", 2), torch.ones(3)
    with graph.intervene({"a": 0.1, "class": 1.0, "coin": 1, "b": given}):
        assert graph.sample("coin", T.Bernoulli(0.5)).dtype == torch.float64
        a = graph.sample("a", D.Normal(torch.zeros(3, dtype=torch.float32), 1.0), plates=[data])
        index = graph.sample("class", D.Categorical(torch.ones(2)))
        graph.sample("b", D.Normal(torch.zeros(3), 1.0)).add_(a)
    assert (a.shape, a.dtype, al.plates(a)) == ((3,), torch.float32, [data])
    assert index.dtype == torch.int64
    assert given.tolist() == [1, 1, 1]


@pytest.mark.parametrize("method", ["condition", "intervene"])
@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"z": 1.0, "typo": 1.0}, "'typo' was never drawn"),
        ({"z": [1.0]}, "has 1 values, but there are more draws"),
        ({"z": [1.0, 2.0, 3.0]}, "has 3 values, but it was drawn 2 times"),
        ({"z": torch.ones(2)}, r"its value has the shape \[2\]"),
        ({"z": None}, "is undefined"),
        ({"z": "one"}, "must be a tensor or a number"),
        ({1: 1.0}, "each key must be the name of a draw"),
        ([1.0], "must be a dict"),
    ],
)
def test_values_that_do_not_fit_are_refused(method, values, words):
    graph = al.Graph()
    with pytest.raises((RuntimeError, TypeError), match=words), getattr(graph, method)(values):
        for _ in range(2):
            graph.sample("z", D.Normal(0.0, 1.0))
    assert al.tags(graph.sample("z", D.Normal(0.0, 1.0))) == ["z"]


def test_an_error_in_the_block_is_not_hidden_by_a_name_left_undrawn():
    with pytest.raises(ZeroDivisionError), al.Graph().condition({"z": 1.0}):
        raise ZeroDivisionError


def test_a_block_that_is_never_entered_is_refused():
    graph = al.Graph()
    graph.condition({"z": 1.0})
    graph.add_cost("c", parameter(1.0))
    with pytest.raises(RuntimeError, match=r"with graph.condition\(values\)"):
        graph.backward()


def test_collect_keeps_the_very_draws():
    graph = al.Graph()
    with graph.collect() as values:
        chain(graph, *chain_parameters(), 2, al.Marginalize())
        graph.score("given", D.Bernoulli(0.5), torch.ones(()))
        graph.observe("seen", D.Normal(0.0, 1.0), 0.0)
    graph.sample("after", D.Normal(0.0, 1.0))
    assert {name: len(drawn) for name, drawn in values.items()} == {"z": 2, "x": 2, "given": 1}
    assert graph.plate_of(values["z"][1]) == al.plates(values["z"][1])[0]


@pytest.mark.parametrize("inside", [False, True])
def test_conditioning_and_checkpoints(inside):
    def gradient(run):
        torch.manual_seed(1)
        graph, theta = al.Graph(), parameter(0.3)

        def block(here):
            return graph.condition({"x": 1.5}) if here else contextlib.nullcontext()

        def part(theta):
            with block(inside):
                z = graph.sample("z", D.Bernoulli(logits=theta), al.Marginalize())
                return (graph.sample("x", D.Normal(z * theta, 1.0)) * theta).sin()

        with block(not inside):
            result = run(part, theta)
        graph.add_cost("c", result - graph.log_marginal())
        graph.backward()
        return theta.grad

    theta = parameter(0.3)
    p, likelihood = (
        theta.sigmoid(),
        lambda mean: T.Normal(mean, 1.0).log_prob(torch.tensor(1.5)).exp(),
    )
    cost = (1.5 * theta).sin() - (p * likelihood(theta) + (1 - p) * likelihood(0.0)).log()
    want = torch.autograd.grad(cost, theta)[0]
    assert_close(gradient(lambda f, t: checkpoint(f, t, use_reentrant=False)), want)


def test_a_handler_that_a_checkpoint_could_not_repeat_is_refused():
    graph = al.Graph()

    def part(theta):
        with graph.collect():
            return theta

    with pytest.raises(RuntimeError, match="outside the checkpoint"):
        checkpoint(part, parameter(1.0), use_reentrant=False)


@pytest.mark.parametrize(
    "hooks",
    [
        torch.autograd.graph.save_on_cpu,
        lambda: torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone),
    ],
)
def test_other_hooks_on_saved_tensors_are_no_checkpoint(hooks):
    def gradient(context):
        torch.manual_seed(0)
        theta = parameter(0.3)
        with al.Graph(particles=8) as graph, context:
            z = torch.bernoulli(theta.sigmoid()) + graph.sample("z", D.Bernoulli(logits=theta))
            graph.add_cost("c", (z * theta).square())
        graph.backward()
        return theta.grad

    assert gradient(hooks()) == gradient(contextlib.nullcontext())


def test_a_checkpoint_is_seen_beneath_other_hooks():
    def gradient(run):
        torch.manual_seed(0)
        graph, theta = al.Graph(particles=8), parameter(0.3)

        def part(theta):
            z = graph.sample("z", D.Bernoulli(logits=theta))
            with torch.autograd.graph.save_on_cpu():
                z = z + graph.sample("z", D.Bernoulli(logits=theta))
            return (z * theta).square()

        graph.add_cost("c", run(part, theta))
        graph.backward()
        return theta.grad

    assert gradient(lambda f, t: checkpoint(f, t, use_reentrant=False)) == gradient(
        lambda f, t: f(t)
    )


class Doing(al.Handler):
    def __init__(self, action):
        self.action = action

    def handle(self, site):
        return self.action(site)


def test_a_handler_sees_each_kind_of_site_once():
    seen, graph, estimator = [], al.Graph(), al.ScoreFunction()

    def look(site):
        seen.append(
            (site.kind, site.name, site.distribution is None, site.value is None, site.estimator)
        )
        return site.run()

    with graph.handle(Doing(look)):
        graph.sample("a", D.Bernoulli(0.5), estimator)
        graph.sample("b", D.Bernoulli(0.5))
        graph.score("c", D.Bernoulli(0.5), torch.ones(()))
        graph.observe("d", D.Bernoulli(0.5), 1.0)
        graph.factor("e", 1.0)
        graph.add_cost("f", 1.0)
    assert seen == [
        ("draw", "a", False, True, estimator),
        ("draw", "b", False, True, None),
        ("given", "c", False, False, None),
        ("evidence", "d", False, False, None),
        ("evidence", "e", True, False, None),
        ("cost", "f", True, False, None),
    ]


def test_a_handler_changes_a_site_and_leaves_the_original_alone():
    theta, graph, data = parameter(0.3), al.Graph(), al.Plate("data", 2)

    def change(site):
        if site.kind == "cost":
            return site.replace(name="scaled", value=3 * site.value).run()
        changed = site.replace(
            distribution=T.Bernoulli(logits=theta), estimator=al.Enumerate(), plates=[data]
        )
        assert (site.estimator, site.plates, changed.plates) == (None, [], [data])
        return changed.run()

    with graph.handle(Doing(change)):
        z = graph.sample("z", D.Normal(0.0, 1.0))
        graph.add_cost("cost", z)
    graph.backward()
    p = 1 / (1 + math.exp(-0.3))
    assert_close((graph.costs()["scaled"].item(), theta.grad.item()), (3 * p, 3 * p * (1 - p)))
    assert al.plates(z)[0] == data


def test_what_a_handler_tells_the_graph_goes_outwards():
    graph = al.Graph()

    def penalise(site):
        value = site.run()
        graph.add_cost("penalty", value)
        return value

    doubled = Doing(lambda site: site.replace(value=2 * site.value).run())
    with graph.handle(doubled), graph.handle(Doing(penalise)):
        graph.add_cost("cost", 1.0)
    assert graph.costs() == {"cost": 2, "penalty": 4}


def test_a_block_that_a_handler_opens_applies_to_its_site():
    graph = al.Graph()

    def drop(site):
        with graph.mask(site.name != "dropped"):
            return site.run()

    with graph.handle(Doing(drop)):
        graph.add_cost("dropped", 1.0)
        graph.add_cost("kept", 1.0)
    assert graph.costs() == {"dropped": 0, "kept": 1}


def test_a_class_must_be_given_a_whole_number():
    graph = al.Graph()
    with pytest.raises(RuntimeError, match="whole number"), graph.intervene({"k": 0.5}):
        graph.sample("k", D.Categorical(torch.ones(2)))


def test_a_handler_that_unwraps_a_draw_is_held_to_the_gradient_law():
    graph = al.Graph(particles=4)

    def leak(site):
        z = site.run()
        return al.wrap(al.unwrap(z), al.plates(z))

    with graph.handle(Doing(leak)):
        z = graph.sample("z", D.Bernoulli(logits=parameter(0.3)))
    with pytest.raises(RuntimeError, match="exported"):
        graph.add_cost("c", z)


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda site: None, "must return a tensor"),
        (lambda site: site.sample(), "only an estimator may draw"),
        (lambda site: site.sample_with_log_prob(), "only an estimator may draw"),
        (lambda site: site.replace(estimator=al.Enumerate), "must be an Estimator"),
        (lambda site: site.observed(1.0).observed(1.0), "is for a draw"),
    ],
)
def test_a_handler_that_misuses_its_site_is_refused(action, words):
    graph = al.Graph()
    with graph.handle(Doing(action)), pytest.raises((RuntimeError, TypeError), match=words):
        graph.sample("z", D.Bernoulli(0.5))
    assert repr(graph) == "Graph(particles=1, draws=[], costs=[])"


def test_a_site_and_its_copies_expire():
    kept, graph = [], al.Graph()
    with graph.handle(
        Doing(lambda site: kept.extend([site, site.replace(name="b")]) or site.run())
    ):
        graph.add_cost("a", 1.0)
    for site in kept:
        with pytest.raises(RuntimeError, match="valid only during"):
            site.run()


def test_a_draw_of_a_scope_is_a_site_whose_value_is_settled():
    kept = []
    with al.Graph() as graph, graph.handle(Doing(lambda s: kept.append(s.distribution) or s.run())):
        torch.bernoulli(parameter(0.25))
        with graph.intervene({"Bernoulli": 1.0}), pytest.raises(RuntimeError, match="already"):
            torch.bernoulli(parameter(0.25))
    assert kept[0].probs.item() == 0.25


def test_a_handler_keeps_no_graph_alive():
    graph = al.Graph()
    with graph.handle(Doing(lambda site, own=graph: site.run())), graph.collect() as values:
        graph.sample("z", D.Bernoulli(0.5))
    gone = weakref.ref(graph)
    del graph
    gc.collect()
    assert gone() is None and len(values["z"]) == 1


def test_a_compiled_step_follows_the_values_that_it_is_conditioned_on():
    logits, means = chain_parameters()

    def model(graph, xs):
        with graph.condition({"x": list(xs)}):
            chain(graph, logits, means, 3, al.Marginalize())
        graph.add_cost("nll", -graph.log_marginal())

    step = al.compile(model)
    for xs in torch.randn(4, 3):
        paths = itertools.product(range(2), repeat=3)
        want = -torch.stack([log_joint(logits, means, zs, xs) for zs in paths]).logsumexp(0)
        assert_close(step(xs), want.detach())
    assert step.recordings == 1 and not step.why_uncompiled


def test_a_graph_is_open_until_its_gradient_is_taken():
    theta, graph = parameter(0.3), al.Graph(particles=4)
    z = graph.sample("z", D.Bernoulli(logits=theta))
    graph.add_cost("first", z * theta)
    graph.surrogate().item()
    al.Graph()
    with pytest.raises(RuntimeError, match="exported"):
        graph.add_cost("second", al.wrap(al.unwrap(z), al.plates(z)))
    graph.surrogate().backward()
    with pytest.raises(RuntimeError, match="make a new Graph"):
        graph.add_cost("third", theta)
    assert list(graph.costs()) == ["first"]


def test_a_mixture_has_a_component_for_each_index_of_the_plates_asked_for():
    logits, means, xs = parameter(0.2, -0.4), parameter(-1.0, 2.0), torch.randn(5)
    terms = logits.log_softmax(0) + T.Normal(means, 1.0).log_prob(xs[:, None])
    for shared, want in [
        (False, terms.logsumexp(1).sum()),
        (True, (terms.sum(0) - 4 * logits.log_softmax(0)).logsumexp(0)),
    ]:
        graph, data = al.Graph(), al.Plate("data", 5)
        plates = [] if shared else [data]
        z = graph.sample("z", D.Categorical(logits=logits), al.Marginalize(), plates=plates)
        graph.observe("x", D.Normal(means[z], 1.0), al.independent(xs, 0, data))
        total = al.unwrap(graph.log_marginal()).sum()
        assert_close(total, want)
        assert_close(
            *(torch.autograd.grad(t, (logits, means), retain_graph=True) for t in (total, want))
        )


def test_a_draw_is_independent_along_the_plates_asked_for():
    data = al.Plate("data", 4000)
    z = al.Graph(particles=2).sample("z", D.Normal(0.0, 1.0), plates=data)
    assert al.unwrap(z).shape == (4000, 2)
    assert abs(al.unwrap(z).var(0) - 1).max() < 5 * math.sqrt(2 / 4000)
    with pytest.raises(TypeError, match="plates must be a list of Plate"):
        al.Graph().sample("z", D.Normal(0.0, 1.0), plates=["data"])


@pytest.mark.parametrize("dim", [0, 1, 2, -1, -2, -3])
def test_reveal_undoes_independent(dim):
    a, b, x = al.Plate("a", 2), al.Plate("b", 5), torch.randn(2, 5, 3, 4)
    shown = al.reveal(al.wrap(x, [a, b]), a, dim)
    want = torch.stack([x[:, j].movedim(0, dim) for j in range(5)])
    assert_close(al.unwrap(shown), want)
    assert_close(al.unwrap(al.independent(shown, dim, a), [a, b]), x)
    shown.zero_()
    assert x.all()


def test_reveal_refuses_a_dimension_out_of_range():
    with pytest.raises(RuntimeError, match="dim must lie between -2 and 1"):
        al.reveal(torch.ones(2), al.Plate("a", 2), 2)


def test_each_datum_looks_its_group_up_without_bias():
    theta, runs = parameter(0.3, -0.5), 40_000
    groups, group, y = al.Plate("groups", 2), torch.tensor([0, 1, 1]), torch.tensor([1.0, 2.0, 5.0])
    data, run = al.Plate("data", 3), al.Plate("run", runs)
    copies = theta.detach().repeat(runs, 1).requires_grad_()
    graph = al.Graph()
    z = graph.sample("z", D.Bernoulli(logits=al.wrap(copies, [run, groups])))
    own = al.reveal(z, groups)[al.wrap(group, data)]
    graph.add_cost("c", (own - al.wrap(y, data)) ** 2)
    graph.backward()
    p = theta.sigmoid()[group]
    want = torch.autograd.grad((p * (1 - y) ** 2 + (1 - p) * y**2).mean(), theta)[0]
    gradients = copies.grad * runs
    tolerance = 5 * gradients.std(0) / math.sqrt(runs)
    assert ((gradients.mean(0) - want).abs() < tolerance).all()
    # Crediting each group with its own index alone would halve it.
    assert ((gradients.mean(0) / 2 - want).abs() > tolerance).any()
