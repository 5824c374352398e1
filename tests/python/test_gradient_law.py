"""Small models, each accepted or refused. Some that are refused only warn under `strict=False`.

A model takes a graph and a parameter, which is 0.3. An accepted one must be silent, and have the
gradient that is stated with it, where one is.
"""

import contextlib
import math
import warnings

import pytest
import torch
import torch.distributions as D
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as A

P = 1 / (1 + math.exp(-0.3))
SLOPE = P * (1 - P)
ACCEPTED, REPORTED, REFUSED = [], [], []


def marked(models, expected):
    return lambda model: models.append(pytest.param(model, expected, id=model.__name__))


def accepted(gradient=None):
    return marked(ACCEPTED, gradient)


def reported(words):
    return marked(REPORTED, words)


def refused(words):
    return marked(REFUSED, words)


def coin(graph, theta, estimator=None, name="z"):
    return graph.sample(name, A.Bernoulli(logits=theta), estimator or al.ScoreFunction(16))


def outside(values):
    return torch.as_tensor(values.detach().numpy() * 1)


def gradient(model, **options):
    theta, graph = torch.tensor(0.3, requires_grad=True), al.Graph(**options)
    model(graph, theta)
    graph.backward()
    return 0.0 if theta.grad is None else theta.grad.item()


# Dependence that leaves torch, and each way out that a message offers.


@accepted(SLOPE)
def logging(graph, theta):
    z = coin(graph, theta)
    assert al.unwrap(z).numel() == 16 and repr(z) and f"{al.average(z):.2f}"
    graph.add_cost("c", z)
    graph.add_cost("decay", 0 * theta)
    assert graph.costs()


@accepted(1)
def logging_a_pathwise_draw(graph, theta):
    z = graph.sample("z", A.Normal(theta, 1.0))
    assert math.isfinite(z.detach().item())
    graph.add_cost("c", z)
    graph.add_cost("prior", 0 * theta)


@accepted(1)
def differentiable_work_on_an_unwrapped_draw(graph, theta):
    graph.add_cost("c", al.unwrap(graph.sample("z", A.Normal(theta, 1.0), al.Pathwise(4))).mean())


@accepted()
def logging_a_pathwise_parent_of_a_coin(graph, theta):
    parent = graph.sample("parent", A.Normal(theta, 1.0))
    al.unwrap(parent)
    graph.add_cost("c", coin(graph, parent))


@accepted(SLOPE)
def unwrapping_an_enumerated_draw(graph, theta):
    z = coin(graph, theta, al.Enumerate())
    graph.add_cost("c", al.wrap(outside(al.unwrap(z)), al.plates(z)))


@reported("'z'.*depends_on")
def unwrap_and_wrap(graph, theta):
    z = coin(graph, theta)
    graph.add_cost("other", z)
    graph.add_cost("c", theta + al.wrap(outside(al.unwrap(z)), al.plates(z)))


@reported("'first'.*depends_on")
def an_observation_that_lost_its_action(graph, theta):
    first = coin(graph, theta, name="first")
    graph.add_cost("effort", first)
    seen = al.wrap(outside(al.unwrap(first)), al.plates(first))
    graph.add_cost("c", coin(graph, theta + seen, al.ScoreFunction(), "second"))


@reported("'z'.*depends_on")
def a_reward_from_an_unwrapped_action(graph, theta):
    z = coin(graph, theta, al.ScoreFunction())
    graph.add_cost("effort", z)
    graph.add_cost("reward", float(al.unwrap(z)))


@reported("'z'.*printed")
def a_formatted_string(graph, theta):
    z = coin(graph, theta, al.ScoreFunction())
    graph.add_cost("c", (f"{z:.0f}" == "1") + 0 * theta)


@reported("'z'.*depends_on")
def summing_unwrapped_outcomes(graph, theta):
    graph.add_cost("c", al.unwrap(coin(graph, theta, al.Enumerate())).mean() + theta)


@accepted(SLOPE)
def depends_on(graph, theta):
    z = coin(graph, theta)
    graph.add_cost("c", al.depends_on(al.wrap(outside(al.unwrap(z)), al.plates(z)), z))


@accepted(SLOPE)
def depends_on_every_index(graph, theta):
    z = coin(graph, theta, al.ScoreFunction(2))
    graph.add_cost("c", al.depends_on(al.unwrap(z).numpy().mean(), z))


@accepted(SLOPE)
def deterministic(graph, theta):
    graph.add_cost("c", al.deterministic(outside)(coin(graph, theta)))


@accepted(2 * SLOPE)
def stateful(graph, theta):
    seen = []
    step = al.stateful(lambda *action: sum(seen.extend(action) or seen))
    first = coin(graph, theta)
    step(first)
    step(coin(graph, theta + 0 * first.new_zeros(()), al.ScoreFunction()))
    graph.add_cost("c", step())


@accepted(SLOPE)
def a_number_as_a_cost(graph, theta):
    graph.add_cost("c", int(coin(graph, theta, al.ScoreFunction())))


@reported("'a'.*ScoreFunction")
def a_pathwise_action_sent_outside(graph, theta):
    action = graph.sample("a", A.Normal(theta, 1.0))
    graph.add_cost("c", float(action.detach()) + 0 * theta)


@reported("'a'.*ScoreFunction")
def the_same_beside_a_penalty(graph, theta):
    action = graph.sample("a", A.Normal(theta, 1.0))
    graph.add_cost("penalty", action.square())
    graph.add_cost("c", float(action.detach()))


@accepted(1)
def depends_on_scores_a_draw_with_no_estimator(graph, theta):
    action = graph.sample("a", A.Normal(theta, 1.0))
    graph.add_cost("c", al.depends_on(outside(al.unwrap(action)), action))


@refused("no differentiable path")
def depends_on_cannot_restore_a_path(graph, theta):
    action = graph.sample("a", A.Normal(theta, 1.0), al.Pathwise())
    graph.add_cost("c", al.depends_on(outside(al.unwrap(action)), action))


@accepted(1)
def a_scored_action_sent_outside(graph, theta):
    action = graph.sample("a", A.Normal(theta, 1.0), al.ScoreFunction())
    graph.add_cost("c", float(action))


@reported("'z'.*caught")
def a_caught_error(graph, theta):
    z = graph.sample("z", A.Categorical(logits=torch.stack([theta - 50, theta])))
    try:
        cost = torch.ones(1).index_select(0, z)
    except IndexError:
        cost = 5
    graph.add_cost("c", cost)


@pytest.mark.parametrize("library", [A, D])
def test_a_caught_failure_of_validation_is_refused(library):
    def model(graph, theta):
        z = coin(graph, theta)
        with contextlib.suppress(ValueError, RuntimeError):
            library.Normal(0.0, z - 2)
        graph.add_cost("c", z)

    with pytest.raises(RuntimeError, match="caught"):
        gradient(model)


@accepted(SLOPE)
def caught_errors_of_shape_and_of_plates(graph, theta):
    z = coin(graph, theta)
    for mistake in (lambda: z.view(3), z.item, lambda: z.expand(2) + torch.ones(3)):
        with pytest.raises(RuntimeError):
            mistake()
    graph.add_cost("c", z)


# no_grad and detach.


@reported("'z'.*no_grad")
def a_draw_under_no_grad(graph, theta):
    with torch.no_grad():
        z = coin(graph, theta)
    graph.add_cost("c", z + 0 * theta)


@reported("'z'.*no_grad")
def a_whole_policy_under_no_grad(graph, theta):
    with torch.no_grad():
        z = graph.sample("z", D.Categorical(logits=theta * torch.arange(3)))
    graph.add_cost("c", z)


@accepted(P)
def data_drawn_under_no_grad(graph, theta):
    with torch.no_grad():
        z = coin(graph, theta.detach())
    graph.add_cost("c", z * theta)


@accepted(SLOPE)
def a_reward_under_no_grad(graph, theta):
    z = coin(graph, theta)
    with torch.no_grad():
        reward = z * 1
    graph.add_cost("c", reward)


@reported("'z'.*no_grad")
def a_pathwise_reward_under_no_grad(graph, theta):
    z = graph.sample("z", A.Normal(theta, 1.0))
    with torch.no_grad():
        reward = z.square()
    graph.add_cost("c", reward)


@accepted(1)
def a_target_under_no_grad(graph, theta):
    z = graph.sample("z", A.Normal(theta, 1.0))
    with torch.no_grad():
        target = z * 2
    graph.add_cost("c", z - target)
    graph.add_cost("probe", target * torch.ones((), requires_grad=True))


@accepted(0)
def stopping_the_gradient_on_purpose(graph, theta):
    z = graph.sample("z", A.Normal(theta, 1.0))
    with torch.no_grad():
        feature = z * 2
    graph.add_cost("c", z.detach() + feature.detach() + (z * 1).detach_())


@reported("'c'.*no_grad")
def a_cost_added_under_no_grad(graph, theta):
    cost = theta * 2
    with torch.no_grad():
        graph.add_cost("c", cost)


@refused("Rebar would be biased")
def rebar_detached_in_place(graph, theta):
    graph.add_cost("c", (coin(graph, theta, al.Rebar()) * 1).detach_())


def test_evaluation_is_silent():
    theta, graph = torch.tensor(0.3, requires_grad=True), al.Graph(strict=True)
    with torch.no_grad(), graph:
        z = coin(graph, theta) + D.Normal(theta, 1.0).rsample() + D.Gamma(theta, 1.0).sample()
        graph.add_cost("c", float(al.unwrap(z).mean()) + theta)
    assert not graph.surrogate().requires_grad


# Samplers that the graph does not see.


def on_data(theta):
    return theta + al.independent(torch.zeros(8), 0, "data")


@reported("samplers.*graph.sample")
def torchs_sampler_on_tracked_parameters(graph, theta):
    graph.add_cost("c", D.Normal(on_data(theta), 1.0).sample())


@reported("samplers.*graph.sample")
def our_sampler_on_tracked_parameters(graph, theta):
    graph.add_cost("c", A.Bernoulli(logits=on_data(theta)).sample())


@accepted(P)
def a_sampler_on_detached_parameters(graph, theta):
    graph.add_cost("c", theta * D.Bernoulli(logits=on_data(theta).detach()).sample())


@accepted(1)
def dropout_and_reparameterised_noise(graph, theta):
    x = on_data(theta)
    graph.add_cost("c", F.dropout(x, 0.2) + torch.randn_like(x))


@reported("jump, aten::argmax")
def a_gumbel_argmax(graph, theta):
    with graph:
        noisy = torch.stack([0 * theta, theta]) - torch.empty(2).exponential_().log()
        graph.add_cost("c", noisy.argmax() + 0 * theta)


@accepted(1)
def a_coin_from_uniform_noise(graph, theta):
    with graph:
        graph.add_cost("c", (torch.rand(()) < theta).float())


@reported("jump, aten::argmax")
def a_noisy_action_read_as_a_number(graph, theta):
    with graph:
        graph.add_cost("c", 0 * theta + int((theta + torch.randn(2)).argmax()))


@accepted(1)
def noise_beside_a_kink_and_a_log(graph, theta):
    with graph:
        z = theta + 10 + torch.randn(()) * (torch.rand(()) > 0.5)
        graph.add_cost("c", z.relu())
        assert z.detach().item() > 0
        graph.add_cost("prior", 0 * theta)


@refused("jump, aten::item")
def a_branch_on_noise_and_a_parameter(graph, theta):
    with graph:
        graph.add_cost("c", theta + (4 if (theta + torch.randn(())).item() > 0 else 0))


@reported("no_grad")
def a_policy_under_no_grad_in_a_scope(graph, theta):
    with graph:
        with torch.no_grad():
            z = D.Categorical(logits=theta * torch.arange(3)).sample()
        graph.add_cost("c", z + 0 * theta)


@reported("no_grad")
def a_sampler_by_hand_under_no_grad(graph, theta):
    with graph:
        with torch.no_grad():
            z = theta + torch.randn(())
        graph.add_cost("c", z)
        graph.add_cost("prior", 0 * theta)


@reported("argmax")
def an_argmax_after_no_grad(graph, theta):
    with graph:
        with torch.no_grad():
            scores = theta * torch.arange(2) + torch.randn(2)
        graph.add_cost("c", scores.argmax() * theta)


@reported("no_grad")
def an_argmax_by_hand_under_no_grad(graph, theta):
    with graph:
        with torch.no_grad():
            z = (theta * torch.arange(2) + torch.randn(2)).argmax()
        graph.add_cost("c", z * theta)


@accepted(-2)
def a_noisy_target_under_no_grad(graph, theta):
    with graph:
        with torch.no_grad():
            action = D.Normal(theta, 0.1).rsample() + 0.1 * torch.randn(()).clamp(-1, 1)
            target = 1 + torch.min(action, action + 1)
        graph.add_cost("c", (theta - target).square())


@accepted(1)
def a_noisy_label_that_is_detached(graph, theta):
    with graph:
        with torch.no_grad():
            scores = theta * torch.arange(2) + torch.randn(2)
        graph.add_cost("c", theta + scores.detach().argmax())


@accepted()
def a_spectral_norm_made_in_a_scope(graph, theta):
    with graph:
        layer = torch.nn.utils.parametrizations.spectral_norm(torch.nn.Linear(1, 2))
        graph.add_cost("c", layer(on_data(theta)[None]).sum())


@reported("jump, aten::max")
def a_hard_gumbel_softmax(graph, theta):
    with graph:
        graph.add_cost("c", F.gumbel_softmax(theta * torch.arange(3), hard=True)[0])


@accepted()
def a_hard_gumbel_softmax_whose_bias_is_meant(graph, theta):
    with graph, al.ignore_jumps():
        graph.add_cost("c", F.gumbel_softmax(theta * torch.arange(3), hard=True)[0])


@reported("rsample")
def a_moving_support(graph, theta):
    with graph:
        graph.add_cost("c", D.Uniform(0.0, theta).sample())


@reported("counted twice")
def straight_through_in_a_scope(graph, theta):
    with graph:
        q = D.OneHotCategoricalStraightThrough(logits=theta * torch.arange(3))
        graph.add_cost("c", q.rsample()[0])


@accepted(2 * P + SLOPE * 0.3)
def a_scaled_gradient_after_a_draw_in_a_scope(graph, theta):
    with graph:
        h = theta * theta.sigmoid().bernoulli()
        graph.add_cost("c", h + (h - h.detach()))


@reported("share the same noise")
def noise_in_a_buffer(graph, theta):
    with graph:
        buffer = torch.zeros(2)
        buffer[0] = torch.randn(())
        graph.add_cost("c", (on_data(theta) + buffer).sum())


# Checkpoints.


@reported("'z'.*use_reentrant=False")
def a_draw_in_a_reentrant_checkpoint(graph, theta):
    graph.add_cost("c", checkpoint(lambda t: coin(graph, t) + 0 * t, theta, use_reentrant=True))


@reported("'c'.*use_reentrant=False")
def a_cost_in_a_reentrant_checkpoint(graph, theta):
    def layer(t):
        graph.add_cost("c", t * 2)
        return t * 1

    graph.add_cost("other", checkpoint(layer, theta, use_reentrant=True))


@reported("use_reentrant=False")
def a_sampler_in_a_reentrant_checkpoint(graph, theta):
    with graph:
        layer = lambda t: torch.bernoulli(t.sigmoid()) + 0 * t  # noqa: E731
        graph.add_cost("c", checkpoint(layer, theta, use_reentrant=True))


@refused("preserve_rng_state")
def a_checkpoint_that_keeps_no_random_state(graph, theta):
    def layer(t):
        return (coin(graph, t) * t).sin()

    graph.add_cost("c", checkpoint(layer, theta, use_reentrant=False, preserve_rng_state=False))


# Traps.


@reported("'z'.*averages to 0")
def a_standardised_cost(graph, theta):
    z = coin(graph, theta)
    [plate] = al.plates(z)
    graph.add_cost("c", (z - al.mean(z, plate)) / (al.variance(z, plate) + 1e-4).sqrt())


@accepted()
def a_variance_as_a_cost(graph, theta):
    z = coin(graph, theta)
    graph.add_cost("c", (z - al.mean(z, al.plates(z)[0])).square())


def test_logsumexp_over_weights_has_its_own_gradient_and_gets_advice():
    def model(graph, theta):
        z = coin(graph, theta, al.Enumerate())
        graph.add_cost("c", al.logsumexp(z * theta, al.plates(z)[0]))

    with pytest.warns(al.GradientWarning, match="log_mean_exp"):
        assert gradient(model) == pytest.approx(P)
    with pytest.raises(RuntimeError, match="log_mean_exp"):
        gradient(model, strict=True)


@accepted(SLOPE * (math.e - 1) / (1 - P + P * math.e))
def log_mean_exp(graph, theta):
    z = coin(graph, theta, al.Enumerate())
    graph.add_cost("c", al.log_mean_exp(z + 500, al.plates(z)[0]))


@accepted(P)
def logsumexp_over_equal_weights(graph, theta):
    z = coin(graph, torch.zeros(()), al.Enumerate())
    graph.add_cost("c", al.logsumexp(z * theta, al.plates(z)[0]))


def images():
    return torch.randn(4, 2, 3, 3)


@refused("one datum")
def batch_norm_of_one_datum(graph, theta):
    x = al.independent(images(), 0, "data")[None]
    graph.add_cost("c", torch.nn.BatchNorm2d(2)(x * theta).sum())


@accepted()
def batch_norm_of_a_batch_or_in_evaluation(graph, theta):
    graph.add_cost("c", torch.nn.BatchNorm2d(2)(images() * coin(graph, theta)).sum())
    x = al.independent(images(), 0, "data")[None]
    graph.add_cost(
        "c", torch.nn.BatchNorm2d(2).eval()(x).sum() + torch.nn.InstanceNorm2d(2)(x).sum()
    )


def padded_data():
    return al.independent(
        torch.tensor([math.nan, 1]), 0, al.Plate("data", 2, torch.tensor([0.0, 1]))
    )


@reported("'c'.*weight 0")
def a_masked_nan(graph, theta):
    graph.add_cost("c", (theta - padded_data()).square())


@accepted(-1.4)
def a_masked_nan_replaced_first(graph, theta):
    y = padded_data()
    graph.add_cost("c", (theta - torch.where(y.isnan(), 0, y)).square())


@accepted(1)
def a_masked_nan_that_spoils_nothing(graph, theta):
    graph.add_cost("c", theta + padded_data())


@accepted()
def a_biased_estimator(graph, theta):
    graph.add_cost("c", coin(graph, theta, al.StraightThrough()).square())


@pytest.mark.parametrize(("model", "expected"), ACCEPTED)
def test_accepted(model, expected):
    gradients = torch.tensor([gradient(model, strict=True) for _ in range(400)])
    assert gradients.isfinite().all()
    if expected is not None:
        tolerance = 5 * gradients.std() / 20 + 1e-4
        assert abs(gradients.mean() - expected) <= tolerance
        # So a gradient that was lost would be noticed.
        assert expected == 0 or abs(expected) > tolerance


@pytest.mark.parametrize(("model", "words"), REPORTED)
def test_refused_or_on_request_warned_once_at_the_users_line(model, words):
    with pytest.warns(al.GradientWarning, match=words) as caught:
        gradient(model, strict=False)
    assert [w.filename for w in caught if w.category is al.GradientWarning] == [__file__]
    with pytest.raises(RuntimeError, match=words):
        gradient(model)


@pytest.mark.parametrize(("model", "words"), REFUSED)
def test_refused(model, words):
    with pytest.raises(RuntimeError, match=words):
        gradient(model)


def test_a_training_loop_hears_of_a_fault_once():
    def model(graph, theta):
        for _ in range(20):
            with torch.no_grad():
                z = coin(graph, theta, al.ScoreFunction())
            graph.add_cost("c", z)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(5):
            gradient(model, strict=False)
    assert len(caught) == 1


def test_a_strict_graph_keeps_nothing_of_a_cost_that_it_refuses():
    theta, graph = torch.tensor(0.3, requires_grad=True), al.Graph(strict=True)
    graph.add_cost("kept", theta)
    with pytest.raises(RuntimeError, match="samplers"):
        graph.add_cost("c", torch.normal(on_data(theta), 1.0))
    assert list(graph.costs()) == ["kept"]
