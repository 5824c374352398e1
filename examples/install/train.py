"""Learns which of three arms pays best, with an installed Aleator."""

import torch

import aleator as al

torch.manual_seed(0)
logits = torch.zeros(3, requires_grad=True)
optimiser = torch.optim.Adam([logits], lr=0.1)
for _ in range(100):
    graph = al.Graph()
    arm = graph.sample("arm", torch.distributions.Categorical(logits=logits), al.ScoreFunction(4))
    graph.add_cost("loss", torch.tensor([2.0, 0.0, 1.0])[arm])
    optimiser.zero_grad()
    graph.backward()
    optimiser.step()
print("learned" if logits.softmax(0)[1] > 0.9 else "failed")
