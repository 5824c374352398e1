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


def test_ppos_epoch_is_recorded_once_as_its_clip_anneals(example):
    ppo = example("ppo_cartpole")
    epoch = ppo.compile_epoch(agent := ppo.Agent())
    experience, optimiser = ppo.rollouts(agent, 0, []), torch.optim.Adam(agent.parameters())
    for clip in (0.2, 0.1, 0.0):
        ppo.update(agent, epoch, optimiser, next(experience), torch.tensor(clip))
    assert epoch.recordings == 1 and not epoch.why_uncompiled


def load(lm):
    return lm.load("distilbert/distilgpt2")


def test_a_language_model_samples_what_it_scores_whatever_its_settings(example, monkeypatch):
    lm = example("language_model")
    model, tokenizer = load(lm)
    model.generation_config.update(
        do_sample=True, min_p=0.5, typical_p=0.2, suppress_tokens=[257, 262]
    )
    sampled, categorical = [], lm.Categorical
    monkeypatch.setattr(
        lm, "Categorical", lambda logits: sampled.append(logits) or categorical(logits=logits)
    )
    batch = lm.generate(model, tokenizer, lm.PROMPTS, longest=4)
    alive = batch.attention[:, -batch.answer_length :] == 1
    with torch.no_grad():
        torch.testing.assert_close(
            torch.cat(sampled, 1)[alive], lm.logits_of(model, batch)[alive], atol=1e-3, rtol=1e-4
        )


@pytest.mark.parametrize("method", ["grpo", "rloo"])
def test_a_language_model_moves_towards_its_better_answers(example, method):
    lm = example("language_model")
    model, tokenizer = load(lm)
    # One in which some answer has ended early.
    batches = (lm.generate(model, tokenizer, lm.PROMPTS, longest=6) for _ in range(20))
    batch = next(one for one in batches if not one.attention[:, -1].all())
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
