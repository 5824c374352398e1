"""Given draws, ordered plates and critics: against textbook losses and exact enumeration."""

import itertools
from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import aleator as al
import aleator.distributions as A

pytestmark = pytest.mark.usefixtures("float64")
N, T, ACTIONS = 4, 6, 3


@pytest.fixture(params=itertools.product(["backward", "surrogate"], ["rows", "steps"]), ids=str)
def buffer(request):
    """N rows of T steps. The plates are made in either order, and differentiated in either way."""
    by, first = request.param
    b = SimpleNamespace(
        logits=torch.randn(N, T, ACTIONS, requires_grad=True),
        value=torch.randn(N, T, requires_grad=True),
        action=torch.randint(ACTIONS, (N, T)),
        cost=torch.randn(N, T),
        alive=torch.arange(T) < torch.tensor([[T], [1], [4], [3]]),
        graph=al.Graph(),
    )
    b.time = al.Plate("time", T, ordered=True)
    b.row = al.Plate("row", N)
    if first == "rows":
        b.time = al.Plate("time", T, ordered=True)
    b.each = lambda t: al.wrap(t, [b.row, b.time])
    b.log_prob = b.logits.log_softmax(2).gather(2, b.action[..., None])[..., 0]
    b.policy = A.Categorical(logits=b.each(b.logits))
    b.score = lambda *more, **named: b.graph.score("a", b.policy, b.each(b.action), *more, **named)

    def check(loss):
        b.graph.backward() if by == "backward" else b.graph.surrogate().backward()
        leaves = b.logits, b.value
        got = [torch.zeros_like(t) if t.grad is None else t.grad for t in leaves]
        assert_close(got, list(torch.autograd.grad(loss.sum() / N, leaves, materialize_grads=True)))

    b.check = check
    return b


def to_go(cost):
    return torch.stack([cost[:, t:].sum(1) for t in range(cost.size(1))], 1)


def others(x):
    return (x.sum(0) - x) / (len(x) - 1)


def standardized(x):
    return (x - x.mean(0)) / (x.std(0) + 1e-4)


def gae(cost, value, discount, lam, after=None, terminated=None, truncated=None, alive=None):
    """One step at a time. `after` is the value of the state that each step reached."""
    result = torch.zeros_like(cost)
    for i, t in itertools.product(range(len(cost)), reversed(range(cost.size(1)))):
        if alive is not None and not alive[i, t]:
            continue
        is_last = t + 1 == cost.size(1)
        if terminated is not None and terminated[i, t]:
            future = 0
        elif is_last or (truncated is not None and truncated[i, t]):
            future = 0 if after is None else after[i, t]
        elif alive is not None and not alive[i, t + 1]:
            future = 0
        else:
            future = value[i, t + 1] + lam * result[i, t + 1]
        result[i, t] = cost[i, t] + discount * future - value[i, t]
    return result.detach()


def squared_error(value, advantage):
    return (value - (value.detach() + advantage)).square()


def test_reinforce_credits_costs_to_go_and_those_without_time(buffer):
    b, final = buffer, torch.randn(N)
    b.graph.add_cost("before the draw", al.wrap(final, [b.row]))
    assert_close(al.unwrap(b.score(), [b.row, b.time]), b.action)
    b.graph.add_cost("steps", b.each(b.cost))
    assert_close(b.graph.costs(), {"before the draw": final.mean(), "steps": b.cost.sum(1).mean()})
    b.check((to_go(b.cost) + final[:, None]) * b.log_prob)


def test_a_cost_without_plates_depends_on_every_index(buffer):
    buffer.score()
    buffer.graph.add_cost("all", 2.0)
    buffer.check(2 * N * buffer.log_prob)


@pytest.mark.parametrize("cost_first", [False, True])
def test_a_mask_does_not_make_a_shared_cost_each_rows_own(buffer, cost_first):
    b, real = buffer, torch.arange(N) > 0
    with b.graph.mask(al.wrap(real, [b.row])):
        steps = [b.score, lambda: b.graph.add_cost("all", 2.0)]
        for step in steps[::-1] if cost_first else steps:
            step()
    b.check(2 * (N - 1) * b.log_prob[1:])


def test_a_team_with_one_critic_draws_jointly(buffer):
    b, cost = buffer, buffer.cost[0]
    value = b.value[0]
    team = A.Categorical(logits=al.wrap(b.logits.transpose(0, 1), [b.time]))
    critic = al.Critic(al.wrap(value, [b.time]), 0.9, 0.8, loss_weight=0)
    b.graph.score("a", team, al.wrap(b.action.T, [b.time]), critic)
    b.graph.add_cost("team", al.wrap(cost, [b.time]))
    b.check(N * gae(cost[None], value[None], 0.9, 0.8) * b.log_prob)


def test_weights_of_time_weigh_the_costs():
    logits, cost, weights = torch.randn(T, requires_grad=True), torch.randn(T), torch.rand(T)
    time, graph = al.Plate("time", T, weights, ordered=True), al.Graph()
    coins = A.Bernoulli(logits=al.wrap(logits, [time]))
    graph.score("a", coins, al.wrap(torch.ones(T), [time]))
    graph.add_cost("cost", al.wrap(cost, [time]))
    assert_close(graph.backward(), cost @ weights)
    assert_close(logits.grad, to_go((cost * weights)[None])[0] * (1 - logits.sigmoid()))


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("method", ["rloo", "grpo"])
def test_groups(buffer, method, masked):
    b, reward = buffer, torch.randn(N)
    alive = b.alive if masked else torch.ones_like(b.alive)
    with b.graph.mask(b.each(alive) if masked else True):
        b.score((al.LeaveOneOut if method == "rloo" else al.Standardized)(over=b.row))
    b.graph.add_cost("reward", -al.wrap(reward, [b.row]))
    advantage = reward - others(reward) if method == "rloo" else standardized(reward)
    b.check(-advantage[:, None] * b.log_prob * alive)


def test_a_group_of_equal_rewards_has_no_gradient(buffer):
    buffer.score(al.Standardized(buffer.row))
    buffer.graph.add_cost("reward", al.wrap(torch.full([N], 1e6 + 0.1), [buffer.row]))
    buffer.check(0 * buffer.log_prob)


@pytest.mark.parametrize("kind", [al.LeaveOneOut, al.Standardized])
def test_a_row_of_padding_is_not_in_the_group(buffer, kind):
    b, reward, real = buffer, torch.randn(N), torch.arange(N) > 0
    with b.graph.mask(al.wrap(real, [b.row])):
        b.score(kind(b.row))
        b.graph.add_cost("cost", al.wrap(reward.where(real, torch.nan), [b.row]))
    r = reward[1:]
    b.check(
        (r - others(r) if kind is al.LeaveOneOut else standardized(r))[:, None] * b.log_prob[1:]
    )


@pytest.mark.parametrize(("discount", "lam"), [(1, 1), (0.9, 1), (0.98, 0.8), (1, 0), (0, 1)])
@pytest.mark.parametrize("ends", ["none", "bootstrap", "mask", "episodes"])
def test_actor_critic(buffer, discount, lam, ends):
    b, after = buffer, torch.randn(N, T)
    terminated, truncated = torch.rand(2, N, T) < 0.25
    alive = b.alive if ends == "mask" else torch.ones_like(b.alive)
    ours, theirs = {}, {}
    if ends in ("bootstrap", "mask"):
        ours, theirs = {"bootstrap": al.wrap(after[:, -1], [b.row])}, {"after": after}
    if ends == "episodes":
        terminated[0, -1] = True
        after = after.where(~terminated, torch.nan)
        theirs = {"after": after, "terminated": terminated, "truncated": truncated}
        ours = {k.replace("after", "bootstrap"): b.each(t) for k, t in theirs.items()}
    critic = al.Critic(b.each(b.value), discount, lam, loss_weight=0.3, **ours)
    assert (
        critic.biased
        == (discount != 1 or lam != 1 or "bootstrap" in ours)
        == al.ScoreFunction(1, critic).biased
    )
    with b.graph.mask(b.each(alive)):
        b.score(critic)
        b.graph.add_cost("cost", b.each(b.cost))
    assert_close(b.graph.costs(), {"cost": (b.cost * alive).sum() / N})
    advantage = gae(b.cost, b.value, discount, lam, alive=alive, **theirs)
    b.check((advantage * b.log_prob + 0.3 * squared_error(b.value, advantage)) * alive)


@pytest.mark.parametrize("baseline", ["none", "critic", "grpo"])
def test_ppo(buffer, baseline):
    b = buffer
    old = b.log_prob.detach() + 0.3 * torch.randn(N, T)
    chosen, advantage = {
        "none": (None, to_go(b.cost)),
        "critic": (al.Critic(b.each(b.value), 0.98, 0.8), gae(b.cost, b.value, 0.98, 0.8)),
        "grpo": (al.Standardized(b.row), standardized(to_go(b.cost))),
    }[baseline]
    b.score(chosen, b.each(old), clip=0.2)
    b.graph.add_cost("cost", b.each(b.cost))
    ratio = (b.log_prob - old).exp()
    assert ((ratio - 1).abs() > 0.2).any()
    loss = -torch.minimum(ratio * -advantage, ratio.clamp(0.8, 1.2) * -advantage)
    b.check(loss + 0.5 * squared_error(b.value, advantage) * (baseline == "critic"))


@pytest.mark.parametrize("method", ["reinforce", "rloo", "grpo", "critic", "ppo"])
def test_a_loop_of_draws_gets_what_the_plate_gets(buffer, method):
    b, old = buffer, buffer.log_prob.detach() + 0.3 * torch.randn(N, T)
    for t in range(T):
        logits, action, value, cost, alive, behavior = (
            al.wrap(part[:, t], [b.row])
            for part in (b.logits, b.action, b.value, b.cost, b.alive, old)
        )
        baseline = {
            "reinforce": None,
            "rloo": al.LeaveOneOut(b.row),
            "grpo": al.Standardized(b.row),
        }
        more = (behavior, 0.2) if method == "ppo" else ()
        with b.graph.mask(alive):
            chosen = baseline.get(method, al.Critic(value, 0.9, 0.8))
            b.graph.score("a", A.Categorical(logits=logits), action, chosen, *more)
            b.graph.add_cost("cost", cost)
    # Without a critic, nothing says that the loop is time: every cost depends on every given draw.
    total = (b.cost * b.alive).sum(1, keepdim=True)
    plain = {"reinforce": total, "rloo": total - others(total), "grpo": standardized(total)}
    advantage = plain.get(method, gae(b.cost, b.value, 0.9, 0.8, alive=b.alive))
    ratio = (b.log_prob - old).exp()
    loss = advantage * b.log_prob
    if method == "ppo":
        loss = torch.maximum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
    b.check((loss + 0.5 * squared_error(b.value, advantage) * (method not in plain)) * b.alive)


@pytest.mark.parametrize("method", ["rloo", "grpo", "critic"])
def test_a_loop_of_samples(buffer, method):
    b, actions, state = buffer, [], 0
    for t in range(T):
        logits, value, cost, alive = (
            al.wrap(part[:, t], [b.row]) for part in (b.logits, b.value, b.cost, b.alive)
        )
        baseline = {"rloo": al.LeaveOneOut(b.row), "grpo": al.Standardized(b.row)}
        estimator = al.ScoreFunction(1, baseline.get(method, al.Critic(value, 0.9, 0.8)))
        with b.graph.mask(alive):
            state = b.graph.sample("a", A.Categorical(logits=logits + 0 * state), estimator)
            b.graph.add_cost("cost", cost + state)
        actions.append(al.unwrap(state))
    actions = torch.stack(actions, 1)
    log_prob = b.logits.log_softmax(2).gather(2, actions[..., None])[..., 0]
    later = to_go((b.cost + actions) * b.alive)
    plain = {"rloo": later - others(later), "grpo": standardized(later)}
    advantage = plain.get(method, gae(b.cost + actions, b.value, 0.9, 0.8, alive=b.alive))
    critic = 0.5 * squared_error(b.value, advantage) * (method not in plain)
    b.check((advantage * log_prob + critic) * b.alive)


def test_a_learned_networks_loss_has_a_weight_and_is_not_logged(buffer):
    b = buffer
    b.score(al.Learned(lambda _: b.each(b.value), loss_weight=0.25))
    b.graph.add_cost("cost", b.each(b.cost))
    assert_close(b.graph.costs(), {"cost": b.cost.sum() / N})
    advantage = to_go(b.cost) - b.value.detach()
    b.check(advantage * b.log_prob + 0.25 * squared_error(b.value, advantage))


# A decision process of three steps. The state is the number of ones so far, and two of them end it.
HORIZON = 3
COSTS = torch.tensor([[0.3, -1.0], [2.0, 0.5], [9.0, 9.0]], dtype=torch.float64)


def episodes():
    for actions in itertools.product([0, 1], repeat=HORIZON):
        action = torch.tensor(actions)
        state = action.cumsum(0) - action
        if not action[state == 2].any():
            yield state, action, state < 2


def log_probs(table, state, action, alive):
    return table.log_softmax(1)[state, action] * alive


def derivatives(loss, theta, second=True):
    first = torch.autograd.grad(loss, theta, create_graph=True)[0]
    more = [torch.autograd.grad(first[0, 0] + 2 * first[1, 0], theta)[0]] if second else []
    return torch.cat([t.detach().flatten() for t in (loss, first, *more)])


@pytest.mark.parametrize("off_policy", [False, True])
@pytest.mark.parametrize("penalty", ["none", "kl", "entropy"])
@pytest.mark.parametrize("baseline", ["none", "rloo", "critic", "constant", "grpo", "discounted"])
def test_the_mean_over_all_episodes_is_the_exact_gradient(baseline, penalty, off_policy):
    theta = torch.randn(3, 2, requires_grad=True)
    reference, values = torch.randn(3, 2), torch.randn(3)
    behavior = torch.randn(3, 2) if off_policy else theta.detach()

    def exact_cost(state, action, alive):
        kl = log_probs(theta, state, action, alive) - log_probs(reference, state, action, alive)
        entropy = torch.distributions.Categorical(logits=theta[state]).entropy()
        more = {"none": 0, "kl": kl, "entropy": -entropy}[penalty]
        return ((COSTS[state, action] + more) * alive).sum() + (action * alive).sum() ** 2

    expected = sum(log_probs(theta, *e).sum().exp() * exact_cost(*e) for e in episodes())
    mean = 0
    for pair in itertools.product(episodes(), repeat=2):
        row, time = al.Plate("row", 2), al.Plate("time", HORIZON, ordered=True)
        state, action, alive = (
            al.wrap(torch.stack(p), [row, time]) for p in zip(*pair, strict=True)
        )
        old = torch.stack([log_probs(behavior, *e) for e in pair])
        chosen = {
            "none": None,
            "rloo": al.LeaveOneOut(row),
            "critic": al.Critic(values[state]),
            "constant": al.Baseline(lambda *_: lambda _: torch.tensor(1.5)),
            "grpo": al.Standardized(row),
            "discounted": al.Critic(values[state], 0.5),
        }[baseline]
        graph, policy = al.Graph(strict=True), A.Categorical(logits=theta[state])
        with graph.mask(alive):
            given = al.wrap(old, [row, time]) if off_policy else None
            a = graph.score("a", policy, action, chosen, given)
            graph.add_cost("step", COSTS[state, action])
            if penalty == "kl":
                at_first = A.Categorical(logits=reference[state])
                graph.add_cost("kl", policy.log_prob(a) - at_first.log_prob(a))
            if penalty == "entropy":
                graph.add_cost("entropy", -policy.entropy())
        graph.add_cost("end", al.sum(action * alive, time).double() ** 2)
        mean = mean + old.sum().exp() * derivatives(graph.surrogate(), theta)
    is_exact = torch.allclose(mean, derivatives(expected, theta), atol=1e-10)
    assert is_exact == (chosen is None or not chosen.biased)


@pytest.mark.parametrize("baseline", ["default", "critic"])
def test_a_masked_loop_that_samples_the_process_is_unbiased(baseline):
    theta, values = torch.randn(3, 2, requires_grad=True), torch.randn(3)
    expected = sum(
        log_probs(theta, s, a, m).sum().exp() * (COSTS[s, a] * m).sum() for s, a, m in episodes()
    )
    exact = torch.autograd.grad(expected, theta)[0]

    def model(graph, masks):
        state = al.expand(torch.tensor(0), graph.particles)
        for _ in range(HORIZON):
            if not al.any_sample(state < 2):
                break
            chosen = al.Critic(values[state]) if baseline == "critic" else None
            with graph.mask((state < 2) | (not masks)):
                policy = A.Categorical(logits=theta[state])
                action = graph.sample("a", policy, al.ScoreFunction(1, chosen))
                graph.add_cost("cost", COSTS[state, action])
            state = (state + action).clamp_max(2)
        return torch.autograd.grad(graph.surrogate(), theta)[0]

    for masks in (True, False):
        runs = torch.stack([model(al.Graph(2000, strict=True), masks) for _ in range(40)])
        assert ((runs.mean(0) - exact).abs() <= 5 * runs.std(0) / 40**0.5 + 1e-12).all() == masks


def test_an_action_that_the_policy_never_takes_has_weight_0():
    logits = torch.tensor([0.3, -0.2, -torch.inf], requires_grad=True)
    graph, row = al.Graph(), al.Plate("row", 3)
    action = graph.score(
        "a",
        A.Categorical(logits=logits),
        al.wrap(torch.arange(3), [row]),
        None,
        -torch.tensor(3.0).log(),
    )
    graph.add_cost("cost", action + 1.0)
    expected = logits.softmax(0) @ torch.tensor([1.0, 2, 3])
    assert_close(graph.backward(), expected)
    assert_close(logits.grad, torch.autograd.grad(expected, logits)[0])


def update(logits, value, action, cost, wrapper=lambda f: f):
    row, time = al.Plate("row", len(cost)), al.Plate("time", cost.size(1), ordered=True)
    graph = al.Graph(strict=True)

    def model(logits, value):
        logits, value, a, c = (al.wrap(t, [row, time]) for t in (logits * 1, value, action, cost))
        with graph.mask(c > -1):
            graph.score("a", A.Categorical(logits=logits), a, al.Critic(value, 0.99, 0.9))
            graph.add_cost("cost", c)

    wrapper(model)(logits, value)
    return graph.surrogate()


@pytest.mark.parametrize("how", ["bfloat16", "checkpoint", "no_grad", "empty"])
def test_with_torchs_other_tools(how):
    steps = 0 if how == "empty" else 1000
    leaves = [torch.randn(2, steps, *more).bfloat16() for more in ([3], [])]
    action, cost = torch.randint(3, (2, steps)), (100 + torch.randn(2, steps)).bfloat16()
    logits, value = (t.double().requires_grad_() for t in leaves)
    advantage = gae(cost.double(), value, 0.99, 0.9)
    log_prob = logits.log_softmax(2).gather(2, action[..., None])[..., 0]
    loss = (advantage * log_prob + 0.5 * squared_error(value, advantage)).sum() / 2
    expected = torch.autograd.grad(loss, (logits, value))
    if how != "bfloat16":
        leaves, cost = [t.double() for t in leaves], cost.double()
    leaves = [t.requires_grad_() for t in leaves]

    def checkpointed(f):
        return lambda *arguments: checkpoint(f, *arguments, use_reentrant=False)

    with torch.set_grad_enabled(how != "no_grad"):
        result = update(*leaves, action, cost, checkpointed if how == "checkpoint" else lambda f: f)
    assert_close(result.double(), cost.double().sum() / 2, rtol=1e-6, atol=0)
    if how != "no_grad":
        got = [t.double() for t in torch.autograd.grad(result, leaves)]
        assert_close(
            got, list(expected), **({"rtol": 0.01, "atol": 1} if how == "bfloat16" else {})
        )


def test_an_ordered_plate_takes_the_same_operations_however_long_it_is():
    def operations(steps):
        inputs = torch.randn(2, steps, 3).requires_grad_(), torch.randn(2, steps).requires_grad_()
        with torch.autograd.profiler.profile() as profile:
            update(*inputs, torch.randint(3, (2, steps)), torch.randn(2, steps)).backward()
        return sum(event.cpu_parent is None for event in profile.function_events)

    assert operations(10_000) <= operations(1000) < 300


def test_a_value_from_no_grad_in_the_same_scope_may_be_scored():
    logits = torch.randn(3, requires_grad=True)
    with al.Graph(strict=True) as graph:
        with torch.no_grad():
            action = torch.multinomial(logits.softmax(0), 1)[0]
        graph.add_cost("cost", graph.score("a", A.Categorical(logits=logits), action) + 1.0)
    graph.backward()
    index = int(al.unwrap(action))
    assert_close(logits.grad, (index + 1) * (torch.eye(3)[index] - logits.softmax(0)))


def test_a_buffer_may_be_filled_again_before_the_gradient(buffer):
    b = buffer
    action, alive, ended = b.action.clone(), b.alive.clone(), torch.zeros_like(b.alive)
    with b.graph.mask(b.each(alive)):
        critic = al.Critic(b.each(b.value.detach()), terminated=b.each(ended))
        b.graph.score("a", b.policy, b.each(action), critic)
        b.graph.add_cost("cost", b.each(b.cost))
    action.zero_(), alive.fill_(True), ended.fill_(True)
    b.check((to_go(b.cost * b.alive) - b.value.detach()) * b.log_prob * b.alive)


def twice(b):
    b.graph.score("again", b.policy, b.graph.sample("a", b.policy))


def ungrouped(b):
    b.score(al.LeaveOneOut(b.row))
    b.graph.add_cost("mean", al.mean(b.each(b.cost), b.row))
    b.graph.backward()


def team(b):
    b.score(al.Critic(b.each(b.value)))
    b.graph.add_cost("team", al.wrap(b.cost[0], [b.time]))
    b.graph.backward()


def nan_value(b):
    b.score(al.Critic(b.each(b.value * torch.nan)))
    b.graph.add_cost("cost", b.each(b.cost))
    b.graph.backward()


def two_times(b):
    plates = [al.Plate("days", N, ordered=True), b.time]
    b.graph.sample("a", A.Categorical(logits=al.wrap(b.logits, plates)))


REFUSED = {
    "score 'a'.*value.*under a mask": lambda b: b.graph.score(
        "a", b.policy, b.each(b.action - 100)
    ),
    "score 'a'.*positive, finite probability": lambda b: b.graph.score(
        "a", A.Categorical(probs=torch.tensor([1.0, 0])), torch.tensor(1)
    ),
    "score 'a'.*which value lacks": lambda b: b.graph.score("a", b.policy, b.action),
    "score 'a'.*shape": lambda b: b.graph.score("a", A.Categorical(logits=b.logits), b.action[0]),
    "score 'a'.*clip.*behavior_log_prob": lambda b: b.score(clip=0.2),
    "score 'a'.*clip must": lambda b: b.score(None, b.each(b.cost), -0.2),
    "behavior_log_prob must be finite": lambda b: b.score(None, b.each(b.cost * torch.inf)),
    "behavior_log_prob has the plates": lambda b: b.score(None, al.wrap(b.cost[:, 0], [b.row])),
    "behavior_log_prob must be floating-point": lambda b: b.score(None, b.cost),
    "score 'again'.*credited twice": twice,
    "two ordered plates": two_times,
    "LeaveOneOut.*lacks the plate other": lambda b: b.score(al.LeaveOneOut(al.Plate("other", 2))),
    "Standardized.*lacks the plate other": lambda b: b.score(al.Standardized(al.Plate("other", 2))),
    "LeaveOneOut: over is the ordered plate": lambda b: al.LeaveOneOut(b.time),
    "Standardized: over must have at least 2": lambda b: al.Standardized(al.Plate("one", 1)),
    "LeaveOneOut on the draw 'a' would be biased": ungrouped,
    "Critic on the draw 'a'.*expand.*a cost that a team shares": team,
    "Critic: discount must lie in": lambda b: al.Critic(0.0, discount=1.1),
    "Critic: gae_lambda must lie in": lambda b: al.Critic(0.0, gae_lambda=torch.nan),
    "Critic: loss_weight": lambda b: al.Critic(0.0, loss_weight=-1),
    "Critic: value must be one scalar": lambda b: al.Critic(b.value),
    "Critic: terminated must be boolean": lambda b: al.Critic(0.0, terminated=b.each(b.cost)),
    "truncated episode needs.*bootstrap": lambda b: al.Critic(0.0, truncated=b.each(b.alive)),
    "Critic: bootstrap must have the ordered plate": lambda b: b.score(
        al.Critic(0.0, bootstrap=al.wrap(b.cost[:, 0], [b.row]), truncated=b.each(b.alive))
    ),
    "Critic of the draw 'a'.*NaN": nan_value,
}


@pytest.mark.parametrize("buffer", [("backward", "rows")], indirect=True)
@pytest.mark.parametrize("message", REFUSED)
def test_bad_input(buffer, message):
    with pytest.raises(RuntimeError, match=message):
        REFUSED[message](buffer)


def test_a_refused_draw_leaves_the_graph_as_it_was(buffer):
    b = buffer
    with pytest.raises(RuntimeError):
        b.graph.score("a", b.policy, b.each(b.action), al.LeaveOneOut(al.Plate("other", 2)))
    b.score()
    b.graph.add_cost("cost", b.each(b.cost))
    b.check(to_go(b.cost) * b.log_prob)


def test_a_critic_that_would_train_the_model_is_warned_of():
    def model(shown):
        graph = al.Graph(strict=True)
        state = graph.sample("state", A.Normal(torch.zeros((), requires_grad=True), 1.0))
        critic = al.Critic(torch.ones((), requires_grad=True) * shown(state))
        graph.sample("a", A.Bernoulli(logits=state), al.ScoreFunction(1, critic))

    model(torch.detach)
    with pytest.raises(RuntimeError, match=r"Critic.*'a'.*detach"):
        model(torch.clone)


def test_a_given_value_with_a_gradient_of_its_own_is_refused():
    policy = A.Normal(torch.zeros((), requires_grad=True), 1.0)
    action, graph = policy.rsample(), al.Graph()
    graph.score("a", policy, action)
    graph.add_cost("cost", action.square())
    with pytest.raises(RuntimeError, match="'a' may be counted twice"):
        graph.backward()
