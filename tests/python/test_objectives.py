"""Each policy objective against its formula in torch: uncompiled, compiled and on a device."""

import itertools
import math
from types import SimpleNamespace

import pytest
import stand_in
import torch
import torch.distributions as D
from monte_carlo import assert_unbiased, total_variance
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as A

pytestmark = pytest.mark.usefixtures("float64")
P, N, T, BETA = 3, 4, 5, 0.3


def answers(device="cpu"):
    """Log-probabilities of tokens are [P, N, T]. One group's rewards are tied."""
    torch.manual_seed(0)
    new, reward = -torch.rand(P, N, T), torch.randn(P, N)
    reward[0] = 1
    old, first, sampler = (new + 0.3 * torch.randn(P, N, T) for _ in range(3))
    alive = torch.arange(T) < torch.randint(1, T + 1, (P, N, 1))
    parts = {
        "new": new,
        "old": old,
        "first": first,
        "sampler": sampler,
        "reward": reward,
        "alive": alive,
    }
    return {name: t.to(device).requires_grad_(name == "new") for name, t in parts.items()}


def wrapped(parts, weights=None):
    prompt, time = al.Plate("prompt", P), al.Plate("time", T, ordered=True)
    answer = al.Plate("answer", N, None if weights is None else al.wrap(weights, prompt))
    hidden = {name: al.wrap(t, [prompt, answer, time][: t.dim()]) for name, t in parts.items()}
    return SimpleNamespace(**hidden, prompt=prompt, answer=answer, time=time)


def centred(reward, scales=True):
    gain = reward - reward.mean(1, keepdim=True)
    return (gain / (reward.std(1, keepdim=True) + 1e-4) if scales else gain)[..., None]


def clipped(ratio, gain, low=0.2, high=0.2):
    return -torch.minimum(ratio * gain, ratio.clamp(1 - low, 1 + high) * gain)


def k3(b):
    return (b.first - b.new).exp() - (b.first - b.new) - 1


def score(graph, b, baseline, **options):
    with graph.mask(b.alive):
        z = graph.score(
            "token", log_prob=b.new, baseline=baseline, behavior_log_prob=b.old, **options
        )
    graph.add_cost("reward", -b.reward)
    return z


def per_answer(parts):
    return wrapped(parts, 1 / (N * parts["alive"].sum(2)))


def per_token(parts):
    return wrapped(parts, (P / parts["alive"].sum()).expand(P, N))


def grpo(graph, parts):
    score(graph, b := per_answer(parts), al.Standardized(b.answer), clip=0.2)
    with graph.mask(b.alive):
        graph.add_loss("kl", BETA * k3(b))


def grpo_by_hand(b):
    loss = clipped((b.new - b.old).exp(), centred(b.reward)) + BETA * k3(b)
    return ((loss * b.alive).sum(2) / b.alive.sum(2)).mean()


def dr_grpo(graph, parts):
    b = wrapped(parts)
    score(graph, b, al.Advantage((al.mean(b.reward, b.answer) - b.reward) / T), clip=0.2)


def dr_grpo_by_hand(b):
    return (clipped((b.new - b.old).exp(), centred(b.reward, False)) * b.alive).mean()


def dapo(graph, parts):
    score(graph, b := per_token(parts), al.Standardized(b.answer), clip=(0.2, 0.28))


def dapo_by_hand(b):
    return clipped((b.new - b.old).exp(), centred(b.reward), 0.2, 0.28)[b.alive].mean()


def gspo(graph, parts):
    b = wrapped(parts)
    new, old = (al.sum(t * b.alive, b.time) / al.sum(b.alive, b.time) for t in (b.new, b.old))
    graph.score(
        "answer",
        log_prob=new,
        baseline=al.Standardized(b.answer),
        behavior_log_prob=old,
        clip=(0.05, 0.1),
    )
    graph.add_cost("reward", -b.reward)


def gspo_by_hand(b):
    ratio = (((b.new - b.old) * b.alive).sum(2) / b.alive.sum(2)).exp()
    return clipped(ratio, centred(b.reward)[..., 0], 0.05, 0.1).mean()


def cispo(graph, parts):
    score(
        graph,
        b := per_token(parts),
        al.Standardized(b.answer),
        weight=lambda log_ratio, _: log_ratio.exp().clamp(max=1.2),
    )


def cispo_by_hand(b):
    return -((b.new - b.old).exp().clamp(max=1.2).detach() * centred(b.reward) * b.new)[
        b.alive
    ].mean()


def truncated(graph, parts):
    z = score(first := al.Graph(), b := per_token(parts), al.Standardized(b.answer), clip=0.2)
    score(
        graph,
        b,
        al.Advantage(first.advantage(z) * (b.old - b.sampler).exp().clamp(max=1.2)),
        clip=0.2,
    )


def truncated_by_hand(b):
    loss = clipped((b.new - b.old).exp(), centred(b.reward)) * (b.old - b.sampler).exp().clamp(
        max=1.2
    )
    return loss[b.alive].mean()


def own_ratio(graph, parts):
    score(graph, b := wrapped(parts), al.Advantage(b.first))


def own_ratio_by_hand(b):
    return ((b.new - b.old).exp() * b.first * b.alive).sum(2).mean()


def team(graph, parts):
    """The answers are agents, who share their prompt's first reward."""
    b = wrapped(parts | {"reward": parts["reward"][:, 0]})
    b.reward = al.expand(b.reward, b.answer)
    score(graph, b, al.NoBaseline(), clip=0.2)


def team_by_hand(b):
    return (clipped((b.new - b.old).exp(), b.reward[:, :1, None]) * b.alive).sum(2).mean()


def best_of_n(graph, parts):
    b = wrapped(parts)
    b.reward = 2 * al.max(b.reward, b.answer) + 1
    score(graph, b, al.LeaveOneOut(b.answer), clip=0.2)


def best_of_n_by_hand(b):
    others = b.reward[:, None].masked_fill(torch.eye(N, dtype=torch.bool), -math.inf).amax(2)
    gain = 2 * (b.reward.amax(1, keepdim=True) - others)[..., None]
    return (clipped((b.new - b.old).exp(), gain) * b.alive).sum((1, 2)).mean()


OBJECTIVES = [grpo, dr_grpo, dapo, gspo, cispo, truncated, own_ratio, team, best_of_n]


@pytest.mark.parametrize("way", ["backward", "surrogate", "compiled", "device"])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_an_objective_has_the_gradient_of_its_formula(objective, way):
    plain = answers()
    [expected] = torch.autograd.grad(
        globals()[objective.__name__ + "_by_hand"](SimpleNamespace(**plain)), plain["new"]
    )
    parts = answers(stand_in.DEVICE if way == "device" else "cpu")
    if way == "compiled":
        step = al.compile(objective)
        for _ in range(2):
            step(parts | {"old": parts["first"].clone(), "reward": -parts["reward"]})
        parts["new"].grad = None
        step(parts)
        assert step.recordings == 1 and not step.why_uncompiled
        costs = step.costs()
    else:
        objective(graph := al.Graph(), parts)
        graph.surrogate().backward() if way == "surrogate" else graph.backward()
        costs = graph.costs()
    assert_close(parts["new"].grad.cpu(), expected)
    assert expected.any()
    if objective not in (team, best_of_n):
        assert_close(costs["reward"].cpu(), -plain["reward"].mean())


@pytest.mark.parametrize("library", [A, D])
def test_ppo_as_it_is_really_run(library):
    mean, critic, log_scale = (
        torch.nn.Linear(3, 2),
        torch.nn.Linear(3, 1),
        torch.zeros(2, requires_grad=True),
    )
    parameters = [*mean.parameters(), *critic.parameters(), log_scale]
    state, action, reward, old_value = (
        torch.randn(6, 4, 3),
        torch.randn(6, 4, 2),
        torch.randn(6, 4),
        torch.randn(6, 4),
    )
    old = D.Normal(mean(state), 1.1).log_prob(action).sum(2).detach()

    gain, following = torch.zeros(7, 4), torch.cat([old_value[1:], torch.zeros(1, 4)])
    for t in reversed(range(6)):
        gain[t] = reward[t] + 0.9 * following[t] - old_value[t] + 0.9 * 0.8 * gain[t + 1]
    plates, graph = [al.Plate("time", 6, ordered=True), al.Plate("environment", 4)], al.Graph()
    with torch.no_grad():
        z = graph.score(
            "action",
            log_prob=al.wrap(old, plates),
            baseline=al.Critic(-al.wrap(old_value, plates), 0.9, 0.8),
        )
        graph.add_cost("reward", -al.wrap(reward, plates))
        advantage = al.unwrap(graph.advantage(z), plates)
    assert_close(advantage, -gain[:6])

    def value_loss(state, old_value, target):
        value = critic(state)[..., 0]
        near = old_value + (value - old_value).clamp(-0.2, 0.2)
        return torch.maximum((value - target).square(), (near - target).square()) / 2

    def minibatch(graph, clip, *batch):
        row = al.Plate("row", len(batch[0]))
        state, action, old, advantage, old_value, target = (al.wrap(t, row) for t in batch)
        policy = library.Normal(mean(state), log_scale.exp())
        normalised = (advantage - al.mean(advantage, row)) / al.variance(advantage, row).sqrt()
        graph.score("action", policy, action, al.Advantage(normalised), old, clip)
        graph.add_loss("value", value_loss(state, old_value, target))
        graph.add_loss("entropy", -0.1 * policy.entropy().sum())
        return {"log_prob": policy.log_prob(action).sum()}

    step = al.compile(minibatch)
    data = [
        t.flatten(0, 1) for t in (state, action, old, advantage, old_value, old_value - advantage)
    ]
    for rows, clip in zip(torch.randperm(24).view(3, 8), [0.3, 0.1, 0.02], strict=True):
        s, a, behavior, cost, before, target = batch = [t[rows] for t in data]
        policy = D.Normal(mean(s), log_scale.exp())
        log_prob, gain = policy.log_prob(a).sum(1), (cost.mean() - cost) / cost.std(correction=0)
        losses = {
            "value": value_loss(s, before, target).mean(),
            "entropy": -0.1 * policy.entropy().sum(1).mean(),
        }
        loss = clipped((log_prob - behavior).exp(), gain, clip, clip).mean() + sum(losses.values())
        for p in parameters:
            p.grad = None
        step(torch.tensor(clip), *batch)
        assert_close([p.grad for p in parameters], list(torch.autograd.grad(loss, parameters)))
        assert_close((step.costs(), step.result), (losses, {"log_prob": log_prob}))
    assert step.recordings == 1 and not step.why_uncompiled


@pytest.mark.parametrize(
    "family",
    [
        A.Normal,
        A.Laplace,
        A.VonMises,
        lambda loc, scale: A.StudentT(3.0, loc, scale),
        lambda loc, scale: A.GeneralizedPareto(loc, scale, 0.1),
        lambda loc, scale: A.MultivariateNormal(loc[None], scale_tril=scale.view(1, 1)),
    ],
)
def test_an_entropy_counts_at_each_step_though_its_scale_has_no_plate(family):
    scale, time, graph = (
        torch.tensor(2.0, requires_grad=True),
        al.Plate("time", 4, ordered=True),
        al.Graph(),
    )
    with graph.mask(al.wrap(torch.arange(4) < 3, time)):
        graph.add_loss("entropy", family(al.wrap(torch.randn(4), time), scale).entropy())
    assert_close(graph.backward(), 3 * family(torch.zeros(()), scale).entropy())


@pytest.mark.parametrize(
    "estimator",
    [al.ScoreFunction(4), al.Enumerate(), al.UnorderedSet(2), al.Coupled(), al.DisArm()],
)
def test_a_loss_is_credited_to_no_draw(estimator):
    logit, w, graph = (
        torch.tensor(0.4, requires_grad=True),
        torch.tensor(2.0, requires_grad=True),
        al.Graph(3),
    )
    z = graph.sample("z", A.Bernoulli(logits=logit), estimator)
    graph.add_loss("loss", w * (z + 1))
    graph.add_cost("something", 0 * logit)
    assert_close(graph.backward(), 2 * al.average(z + 1))
    assert_close((w.grad, logit.grad), (al.average(z + 1), torch.tensor(0.0)))


def test_a_hand_written_loss_is_led_to_add_loss():
    logit, graph = torch.tensor(0.4, requires_grad=True), al.Graph(50)
    z = graph.sample("z", A.Bernoulli(logits=logit))
    loss = -3 * z * graph.log_prob(z)
    with pytest.raises(RuntimeError, match=r"hand-written loss.*add_loss"):
        loss.backward()
    graph.add_loss("reinforce", loss)
    graph.backward()
    assert_close(logit.grad, -3 * al.average(z) * (1 - logit.sigmoid()))
    assert "losses=[reinforce]" in repr(graph)


def test_a_loss_in_a_checkpoint_and_under_a_mask_with_padding():
    w, graph, row = torch.ones(3, requires_grad=True), al.Graph(), al.Plate("row", 3)

    def layer(w):
        with graph.mask(al.wrap(torch.tensor([True, False, True]), row)):
            graph.add_loss("loss", al.wrap(w.square() + torch.tensor([0, math.nan, 0]), row))
        return w.sin()

    graph.add_cost("nothing", 0 * checkpoint(layer, w, use_reentrant=False).sum())
    assert_close((graph.backward(), w.grad), (torch.tensor(2 / 3), torch.tensor([2 / 3, 0, 2 / 3])))


@pytest.mark.parametrize("baseline", ["none", "others", "critic", "loop"])
def test_an_advantage_that_is_read_gives_the_same_gradient_when_it_is_brought_back(baseline):
    parts = answers()
    b = wrapped(parts)

    def model(graph, given=None):
        if baseline == "loop":
            steps = []
            for t in range(T):
                new, cost, value = (
                    al.wrap(parts[k][..., t], [b.prompt, b.answer]) for k in ("new", "old", "first")
                )
                steps.append(
                    graph.score(
                        "a",
                        log_prob=new,
                        baseline=al.Advantage(given[t]) if given else al.Critic(value, 0.9, 0.8),
                    )
                )
                graph.add_cost("c", cost)
            return steps
        own = {"none": None, "others": al.LeaveOneOut(b.answer), "critic": al.Critic(b.first)}[
            baseline
        ]
        with graph.mask(b.alive):
            z = graph.score("a", log_prob=b.new, baseline=al.Advantage(given[0]) if given else own)
            graph.add_cost("c", b.old)
        graph.add_cost("reward", b.reward)
        return [z]

    draws = model(first := al.Graph())
    model(second := al.Graph(), [first.advantage(z) for z in draws])
    expected, found = (torch.autograd.grad(g.surrogate(), parts["new"])[0] for g in (first, second))
    assert_close(found, expected)
    assert expected.any()


GROUPS = {
    "max": (al.max, lambda r: r.amax(-1)),
    "log_mean_exp": (al.log_mean_exp, lambda r: r.logsumexp(-1) - math.log(N)),
    "logsumexp": (al.logsumexp, lambda r: r.logsumexp(-1)),
}
PRIZES = torch.tensor([3.0, 4.0, 6.0], dtype=torch.float64)


def group_gradient(reduce, baseline, way, prompts=500):
    logits, graph = torch.tensor([0.5, 0, -1], requires_grad=True), al.Graph()
    plates = [al.Plate("prompt", prompts), al.Plate("answer", N)]
    policy = A.Categorical(logits=logits)
    if way == "given":
        choice = policy.sample((prompts, N))
        graph.score("a", policy, al.wrap(choice, plates), baseline(plates[1]))
        reward = al.wrap(PRIZES[choice], plates)
    else:
        reward = PRIZES[
            graph.sample("a", policy, al.ScoreFunction(1, baseline(plates[1])), plates=plates)
        ]
    graph.add_cost("group", 1 - 2 * reduce(reward, plates[1]))
    graph.add_cost("own", reward / 4)
    graph.backward()
    return logits.grad


@pytest.mark.parametrize("way", ["given", "sampled"])
@pytest.mark.parametrize("name", GROUPS)
def test_a_baseline_for_an_objective_over_a_group(name, way):
    ours, plain = GROUPS[name]
    logits, outcomes = (
        torch.tensor([0.5, 0, -1], requires_grad=True),
        torch.tensor([*itertools.product(range(3), repeat=N)]),
    )
    cost = PRIZES[outcomes].mean(1) / 4 - 2 * plain(PRIZES[outcomes])
    [exact] = torch.autograd.grad(logits.softmax(0)[outcomes].prod(1) @ cost, logits)
    assert_unbiased(lambda: group_gradient(ours, al.LeaveOneOut, way), exact)
    with_it, without = (
        total_variance(lambda b=b: group_gradient(ours, b, way), 40)
        for b in (al.LeaveOneOut, lambda _: al.NoBaseline())
    )
    assert with_it < without / 10


def test_vimco_is_that_baseline():
    def gradient(draw):
        torch.manual_seed(0)
        logits, graph = torch.tensor([0.5, 0, -1], requires_grad=True), al.Graph()
        z, plate = draw(graph, A.Categorical(logits=logits))
        graph.add_cost("bound", -al.log_mean_exp(PRIZES[z] - graph.log_prob(z), plate))
        graph.backward()
        return logits.grad

    def by_vimco(graph, q):
        z = graph.sample("z", q, al.Vimco(8))
        return z, graph.plate_of(z)

    def by_leave_one_out(graph, q):
        group = al.Plate("group", 8)
        return graph.sample(
            "z", q, al.ScoreFunction(1, al.LeaveOneOut(group)), plates=[group]
        ), group

    assert_close(gradient(by_leave_one_out), gradient(by_vimco))


@pytest.mark.parametrize(
    "cost",
    [
        lambda b: al.max(b.reward, b.answer).square(),
        lambda b: al.max(b.reward - al.mean(b.reward, b.answer), b.answer),
        lambda b: al.max(b.reward, b.answer) * al.mean(b.reward, b.answer),
    ],
)
def test_a_group_whose_members_cannot_be_taken_out_is_refused(cost):
    b, graph = wrapped(answers()), al.Graph()
    graph.score("token", log_prob=b.new, baseline=al.LeaveOneOut(b.answer))
    graph.add_cost("c", cost(b))
    with pytest.raises(RuntimeError, match=r"LeaveOneOut.*would be biased"):
        graph.backward()


def test_a_logged_cost_leaves_out_padding_of_weight_0():
    row, graph = al.Plate("row", 3, torch.tensor([5.0, 0, 0.5])), al.Graph()
    graph.score("a", log_prob=al.wrap(torch.zeros(3, requires_grad=True), row))
    graph.add_cost("c", al.wrap(torch.tensor([1, math.nan, 4]), row))
    assert_close((graph.costs()["c"], graph.backward()), (torch.tensor(2.5), torch.tensor(7.0)))


@pytest.mark.parametrize("breaks", [False, True])
def test_a_step_reports_what_it_did(breaks, recwarn):
    w = torch.tensor(0.3, requires_grad=True)

    def model(graph, x):
        z = graph.sample("z", A.Bernoulli(logits=w.item() + w if breaks else w))
        graph.add_cost("hit", z * x)
        graph.add_cost("hit", x)
        graph.add_loss("decay", w * w)
        return z, {"sure": z > 0, "w": w, "name": "coin", "other": graph}

    step = al.compile(model, particles=6)
    assert step.costs() == {} and step.result is None
    reports = [(x, step(x), step.costs(), step.result) for x in torch.arange(1.0, 5)]
    for x, total, costs, (z, rest) in reports:
        assert type(z) is torch.Tensor and z.shape == (6,) and not rest["w"].requires_grad
        assert (rest.pop("name"), rest.pop("other")) == ("coin", None)
        assert_close(
            (costs, rest), ({"hit": x * (z.mean() + 1), "decay": w * w}, {"sure": z > 0, "w": w})
        )
        assert_close(total, sum(costs.values()))
    assert bool(step.why_uncompiled) == breaks and step.verify(torch.tensor(1.0)).agree != breaks


def take(graph, b, *arguments, **options):
    graph.score("a", *arguments, **{"log_prob": b.new} | options)
    graph.add_cost("c", b.reward)
    graph.backward()


def marginalized(graph, b):
    graph.add_loss("l", graph.sample("z", A.Bernoulli(0.5), al.Marginalize()))


def path_that_is_scored(graph, b):
    z = graph.sample("z", A.Normal(b.new, 1.0))
    graph.add_loss("l", z)
    graph.add_cost("c", z > 0)
    graph.backward()


BAD = {
    "advantage lacks the plate answer": lambda g, b: take(
        g, b, baseline=al.Advantage(al.mean(b.reward, b.answer))
    ),
    "advantage must be one scalar": lambda g, b: al.Advantage(torch.ones(P, N)),
    "advantage must be a floating": lambda g, b: al.Advantage(b.alive),
    "which the draw 'a' lacks": lambda g, b: take(
        g, b, log_prob=al.sum(b.new, b.time), baseline=al.Advantage(b.old)
    ),
    "advantage that is NaN": lambda g, b: take(g, b, baseline=al.Advantage(b.old.log())),
    "give only one of them": lambda g, b: take(
        g, b, behavior_log_prob=b.old, clip=0.2, weight=torch.mul
    ),
    "or log_prob alone": lambda g, b: take(g, b, A.Bernoulli(0.5), b.alive.double()),
    "either a distribution and a value": lambda g, b: g.score("a"),
    "log_prob must be a floating": lambda g, b: take(g, b, log_prob=b.alive),
    "the pair .low, high.": lambda g, b: take(g, b, behavior_log_prob=b.old, clip=(0.1, 0.2, 0.3)),
    "clip must be one floating": lambda g, b: take(
        g, b, behavior_log_prob=b.old, clip=torch.ones(2)
    ),
    "clip must be at least 0": lambda g, b: take(
        g, b, behavior_log_prob=b.old, clip=(0.2, torch.tensor(-1.0))
    ),
    "weight must be a function": lambda g, b: take(g, b, weight=2.0),
    "must give one real scalar": lambda g, b: take(g, b, weight=lambda r, a: torch.ones(2)),
    "weight is not finite": lambda g, b: take(g, b, weight=lambda r, a: 1 / r),
    "the loss must be one real scalar": lambda g, b: g.add_loss("l", torch.ones(2)),
    "the loss 'l' is NaN": lambda g, b: (g.add_loss("l", b.new.log()), g.backward()),
    "own gradient is lost": lambda g, b: (torch.no_grad()(g.add_loss)("l", b.new * 1), take(g, b)),
    "marginalized draw 'z'.*add_cost": marginalized,
    "scored instead.*add_cost": path_that_is_scored,
    "z has no score": lambda g, b: g.advantage(g.sample("z", A.Normal(b.new, 1.0))),
}


@pytest.mark.parametrize("words", BAD)
def test_bad_input(words):
    parts = answers()
    with pytest.raises((RuntimeError, TypeError), match=words):
        BAD[words](al.Graph(), wrapped(parts))
    assert parts["new"].grad is None
