"""Evidence whose model is in doubt is refused, and each way out gives the model that it says."""

import math

import pytest
import torch
import torch.distributions as D
from monte_carlo import assert_unbiased
from torch.testing import assert_close

import aleator as al
import aleator.distributions as A

pytestmark = pytest.mark.usefixtures("float64")
M = al.Marginalize()
MEANS, POINTS = [-2.0, 2.0], [-2.0, 2.0, 2.5]


def mixture(**options):
    graph, data = al.Graph(), al.Plate("data", 3)
    plates = {key: [data] * count for key, count in options.items()}
    k = graph.sample("k", A.Categorical(logits=torch.zeros(2)), M, **plates)
    graph.observe("x", A.Normal(torch.tensor(MEANS)[k], 1.0), al.wrap(torch.tensor(POINTS), data))
    return al.unwrap(graph.log_marginal()).sum()


def test_a_marginalized_draw_says_whether_the_data_share_it():
    emitted = D.Normal(torch.tensor(MEANS), 1.0).log_prob(torch.tensor(POINTS)[:, None])
    with pytest.raises(RuntimeError, match=r"'k' lacks the plate data.*plates=\[].*shared-draw"):
        mixture()
    assert_close(mixture(plates=1), (emitted.logsumexp(1) - math.log(2)).sum())
    assert_close(mixture(plates=0), emitted.sum(0).logsumexp(0) - math.log(2))


def noisy_coin(graph, w, *estimator):
    z = graph.sample("z", A.Bernoulli(logits=w), *estimator)
    graph.observe("x", A.Normal(3 * z, 1.0), torch.tensor(3.0))
    return z


def gradient_of(model, particles=1):
    w, graph = torch.zeros((), requires_grad=True), al.Graph(particles)
    model(graph, w)
    graph.backward()
    return w.grad


def likelihood(*estimator, penalty=None):
    def model(graph, w):
        z = noisy_coin(graph, w, *estimator)
        if penalty:
            graph.add_cost("penalty", penalty(graph, w, z))
        graph.add_cost("nll", -graph.log_marginal())

    return model


EXACT_SLOPE = torch.tensor(0.5 - 1 / (1 + math.exp(-4.5)), dtype=torch.float64)


def test_a_finite_draw_in_log_marginal_needs_an_estimator():
    with pytest.raises(RuntimeError, match=r"'z'.*Marginalize.*ScoreFunction.*sampled-in-marginal"):
        gradient_of(likelihood())
    assert_close(gradient_of(likelihood(M)), EXACT_SLOPE)
    assert_unbiased(
        lambda: gradient_of(likelihood(al.ScoreFunction()), 200), torch.tensor(-4.5 / 4)
    )


def test_a_guide_is_not_summed_out_inside_the_logarithm():
    def divergence(graph, w, z):
        return graph.log_prob(z) - A.Bernoulli(0.25).log_prob(z)

    with pytest.raises(RuntimeError, match=r"'z'.*Enumerate.*guide-in-marginal"):
        gradient_of(likelihood(M, penalty=divergence))
    elbo = gradient_of(likelihood(al.Enumerate(), penalty=divergence))
    assert elbo.item() == pytest.approx((math.log(3) - 4.5) / 4)
    own = likelihood(M, penalty=lambda graph, w, z: A.Bernoulli(logits=w + 1).log_prob(z))
    assert_close(gradient_of(own), EXACT_SLOPE + 0.25 + 0.5 - torch.tensor(1.0).sigmoid())


@pytest.mark.parametrize("use", [al.average, lambda t: t.item(), lambda t: t])
def test_evidence_that_no_cost_takes_in_is_refused(use):
    def model(graph, w):
        noisy_coin(graph, w, M)
        use(graph.log_marginal())
        graph.add_cost("penalty", w * w)

    with pytest.raises(RuntimeError, match="'x' counts for nothing"):
        gradient_of(model)


def test_a_likelihood_with_all_summed_out_is_an_ordinary_tensor():
    w, graph = torch.zeros((), requires_grad=True), al.Graph()
    noisy_coin(graph, w, M)
    total = torch.zeros(())
    total -= graph.log_marginal()
    total.backward()
    assert_close(w.grad, EXACT_SLOPE)


def test_an_outcome_that_is_impossible_but_has_a_derivative():
    def slope(coin):
        p, graph = torch.zeros((), requires_grad=True), al.Graph()
        graph.factor("f", graph.sample("z", coin(p), M) * math.log(3))
        return torch.autograd.grad(graph.log_marginal(), p)[0].item()

    with pytest.raises(RuntimeError, match="impossible-outcome"):
        slope(lambda p: A.Bernoulli(probs=p))
    assert slope(lambda p: A.Bernoulli(probs=p + 1e-12)) == pytest.approx(2)
    assert slope(lambda p: A.Bernoulli(logits=p - torch.inf)) == 0
    assert slope(lambda p: A.Bernoulli(probs=p * 0)) == 0


def test_plate_of_a_draw_that_has_only_an_earlier_draws_samples():
    graph = al.Graph()
    first = graph.sample("a", A.Bernoulli(0.5), al.ScoreFunction(3))
    with pytest.raises(RuntimeError, match=r"plate_of.*'b'.*earlier draw"):
        graph.plate_of(graph.sample("b", A.Bernoulli(first / 2)))


@pytest.mark.parametrize("seed", range(12))
def test_filtering_is_the_forward_recursion(seed):
    """Some steps have no evidence, or a mask, or a second draw; and the past is asked about too."""
    torch.manual_seed(seed)
    moves, means, data = torch.randn(3, 3, requires_grad=True), torch.randn(3), al.Plate("data", 2)
    graph, logits, belief = al.Graph(), torch.zeros(3), torch.full((2, 3), 1 / 3)
    for kind in torch.randint(5, (10,)).tolist():
        z, x = graph.sample("z", A.Categorical(logits=logits), M, plates=[data]), torch.randn(2)
        emitted = D.Normal(means, 1.0).log_prob(x[:, None]).exp()
        if kind == 1:
            with graph.mask(al.wrap(x > 0, data)):
                graph.observe("x", A.Normal(means[z], 1.0), al.wrap(x, data))
            belief = belief * emitted.where(x[:, None] > 0, 1)
        elif kind == 2:
            shift = graph.sample("shift", A.Bernoulli(0.5), M, plates=[data])
            graph.observe("x", A.Normal(means[z] + shift, 1.0), al.wrap(x, data))
            belief = belief * (emitted + D.Normal(means + 1, 1.0).log_prob(x[:, None]).exp())
        elif kind:
            graph.observe("x", A.Normal(means[z], 1.0), al.wrap(x, data))
            belief = belief * emitted
        belief = belief / belief.sum(1, keepdim=True)
        assert_close(al.unwrap(graph.posterior(z), [data]), belief)
        logits, belief = moves[z], belief @ moves.softmax(1)


def test_evidence_about_the_past_reaches_a_filter():
    graph = al.Graph()
    states = [graph.sample("z", A.Bernoulli(0.5), M)]
    for _ in range(5):
        states.append(graph.sample("z", A.Bernoulli(0.1 + 0.8 * states[-1]), M))
        graph.factor("nothing", 0 * states[-1])
        assert_close(al.unwrap(graph.posterior(states[-1])), torch.tensor([0.5, 0.5]))
    graph.factor("late", states[0].log())
    for t, z in reversed(list(enumerate(states))):
        assert al.unwrap(graph.posterior(z))[1].item() == pytest.approx(0.5 + 0.8**t / 2)
