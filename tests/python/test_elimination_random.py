"""Marginalize on seeded random graphs, against Enumerate and against a loop over all outcomes."""

import contextlib
import itertools
import random
from dataclasses import dataclass

import pytest
import torch
from monte_carlo import derivatives, flat
from torch.testing import assert_close

import aleator as al
import aleator.distributions as A

pytestmark = pytest.mark.usefixtures("float64")
DATA = 2
KINDS = ("coin", "die", "one_hot", "coins", "count")


@dataclass
class Node:
    kind: str
    parents: list[int]
    is_local: bool
    is_masked: bool
    weights: torch.Tensor

    @property
    def outcomes(self):
        return {"coin": 2, "die": 3, "one_hot": 3, "coins": 4, "count": 3}[self.kind]

    def features(self, values, datum):
        t = self.weights[0] + (self.weights[1] * datum if self.is_local else 0)
        for i, parent in enumerate(self.parents):
            t = (t + self.weights[2 + i] * values[parent]).sin() * 2
        return t

    def distribution(self, library, values, datum):
        t = self.features(values, datum)
        match self.kind:
            case "coin":
                return library.Bernoulli(probs=t[0].sigmoid())
            case "die":
                return library.Categorical(logits=t)
            case "one_hot":
                return library.OneHotCategorical(probs=t.exp())
            case "coins":
                return library.Bernoulli(logits=t[:2])
        return library.Binomial(2, logits=t[0])

    def number(self, value):
        """The outcome's place in Enumerate's order."""
        code = {"one_hot": [0.0, 1, 2], "coins": [2.0, 1]}.get(self.kind)
        return value.double() if code is None else value @ torch.tensor(code)

    def value(self, number):
        if self.kind == "one_hot":
            return torch.eye(3)[number]
        if self.kind == "coins":
            return torch.tensor(divmod(number, 2)).double()
        return torch.tensor(number, dtype=torch.long if self.kind == "die" else torch.double)


def random_model(seed, size, masks):
    """Draws, merges of two values, and terms that serve as costs or as evidence."""
    rng, nodes, usable = random.Random(seed), [], []
    torch.manual_seed(seed)
    for i in range(size + rng.randint(1, 3)):
        is_term = i >= size or (len(usable) > 0 and rng.random() < 0.15)
        parents = rng.sample(usable, min(len(usable), rng.randint(int(is_term), 2)))
        kind = "term" if is_term else rng.choice(KINDS)
        if not is_term and len(parents) == 2 and rng.random() < 0.5:
            kind = "merge"
            usable = [other for other in usable if other not in parents]
        is_masked = masks and kind != "merge" and rng.random() < 0.3
        is_local = is_masked or any(nodes[parent].is_local for parent in parents)
        is_local |= kind != "merge" and rng.random() < 0.4
        nodes.append(Node(kind, parents, is_local, is_masked, torch.randn(4, 3).requires_grad_()))
        if not is_term:
            usable.append(i)
    return nodes


def run(nodes, estimator, add_term, plate):
    graph, numbers, draws = al.Graph(strict=True), [], {}
    datum, alive = (al.wrap(torch.tensor(t), plate) for t in ([1.0, -0.5], [True, False]))
    for i, node in enumerate(nodes):
        with graph.mask(alive) if node.is_masked else contextlib.nullcontext():
            if node.kind == "term":
                numbers.append(add_term(graph, f"term {i}", node.features(numbers, datum).sum()))
            elif node.kind == "merge":
                numbers.append(al.merge(numbers[node.parents[0]] - numbers[node.parents[1]]))
            else:
                draws[i] = graph.sample(
                    str(i), node.distribution(A, numbers, datum), estimator, plates=[]
                )
                numbers.append(node.number(draws[i]))
    return graph, draws


@pytest.mark.parametrize("seed", range(60))
def test_expectations_are_enumerates(seed):
    nodes = random_model(seed, size=7, masks=seed % 2 == 1)
    plate = al.Plate("data", DATA, total=7 if seed % 3 == 0 else None)
    parameters = [node.weights for node in nodes]

    def answers(estimator):
        graph, _ = run(nodes, estimator, al.Graph.add_cost, plate)
        everything = derivatives(graph.surrogate(), parameters)
        graph, _ = run(nodes, estimator, al.Graph.add_cost, plate)
        for t in parameters:
            t.grad = torch.zeros_like(t)
        return everything, graph.costs(), graph.backward(), flat(t.grad for t in parameters)

    assert_close(answers(al.Marginalize()), answers(al.Enumerate()))


def brute_force(nodes):
    """Each joint outcome of all the data, as {(node, datum): number}, and its log-weight."""
    places = [
        (i, datum)
        for i, node in enumerate(nodes)
        if node.kind not in ("term", "merge")
        for datum in (range(DATA) if node.is_local else [None])
    ]
    known, outcomes, weights = {}, [], []
    for choice in itertools.product(*(range(nodes[i].outcomes) for i, _ in places)):
        outcome, total = dict(zip(places, choice, strict=True)), 0
        for datum, x in enumerate([1.0, -0.5]):
            numbers = []
            for i, node in enumerate(nodes):
                own = outcome.get((i, datum if node.is_local else None))
                if node.kind == "merge":
                    numbers.append(numbers[node.parents[0]] - numbers[node.parents[1]])
                    continue
                numbers.append(own)
                key = (i, datum, own, *(numbers[parent] for parent in node.parents))
                if key not in known:
                    known[key] = (
                        node.features(numbers, x).sum()
                        if node.kind == "term"
                        else node.distribution(torch.distributions, numbers, x)
                        .log_prob(node.value(own))
                        .sum()
                    )
                if node.is_local or datum == 0:
                    total = total + known[key]
        outcomes.append(outcome)
        weights.append(total)
    return outcomes, torch.stack(weights)


@pytest.mark.parametrize("seed", range(60))
def test_evidence_matches_a_loop_over_all_outcomes(seed):
    nodes, plate = (
        random_model(seed, size=4 if seed % 4 else 3, masks=False),
        al.Plate("data", DATA),
    )
    if (
        torch.tensor([n.outcomes ** (1 + n.is_local) for n in nodes if n.kind in KINDS]).prod()
        > 3000
    ):
        nodes = random_model(seed, size=3, masks=False)
    parameters = [node.weights for node in nodes]
    outcomes, weights = brute_force(nodes)
    graph, draws = run(nodes, al.Marginalize(), al.Graph.factor, plate)
    best, decoded = outcomes[weights.argmax()], graph.decode()
    for i, z in draws.items():
        plates = [plate] if nodes[i].is_local else []
        posterior = al.unwrap(graph.posterior(z), plates).view(-1, nodes[i].outcomes)
        found = nodes[i].number(al.unwrap(decoded[str(i)][0], plates)).view(-1)
        for row, datum in enumerate(range(DATA) if plates else [None]):
            numbers = torch.tensor([outcome[i, datum] for outcome in outcomes])
            assert_close(posterior[row], numbers.bincount(weights.detach().softmax(0)))
            assert found[row] == best[i, datum]
    total = al.unwrap(graph.log_marginal()).sum()
    assert_close(derivatives(total, parameters), derivatives(weights.logsumexp(0), parameters))
