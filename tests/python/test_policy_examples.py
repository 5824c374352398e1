"""The examples of reinforcement learning learn. They need the extras, and one downloads a model."""

import copy

import pytest
import torch

for needed in ("gymnasium", "matplotlib", "transformers"):
    pytest.importorskip(needed)


def test_ppo_on_cartpole(example):
    ppo = example("ppo_cartpole")
    assert ppo.evaluate(ppo.Agent(), 0) < 100
    assert ppo.evaluate(ppo.train(0)[0], 0) > 200


@pytest.mark.parametrize("method", ["grpo", "rloo"])
def test_a_language_model_moves_towards_its_better_answers(example, method):
    lm = example("language_model")
    try:
        model, tokenizer = lm.load("distilbert/distilgpt2")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    batch = lm.generate(model, tokenizer, lm.PROMPTS, longest=6)
    answers, alive = (part[:, -batch.answer_length :] for part in (batch.tokens, batch.attention))
    assert not alive.all() and not batch.attention[:, 0].all()

    @torch.no_grad()
    def log_probs():
        log_p = lm.logits_of(model, batch).log_softmax(2).gather(2, answers[..., None])[..., 0]
        return (log_p * alive).sum(1).view(-1, lm.ANSWERS)

    before = log_probs()
    costs = lm.backward(model, copy.deepcopy(model), batch, method)
    torch.testing.assert_close(costs, {"kl": torch.tensor(0.0), "reward": -batch.reward.mean()})
    torch.optim.SGD(model.parameters(), 1e-4).step()
    reward = batch.reward.view_as(before)
    assert ((reward - reward.mean(1, keepdim=True)) * (log_probs() - before)).sum() > 0
