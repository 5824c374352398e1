"""GRPO or RLOO teaches a language model to end its sentence after three more words.

Usage: ALEATOR_EXTRAS=1 ./dev python examples/language_model.py distilbert/distilgpt2

The model is a folder, or a name on the Hugging Face hub.
This needs transformers, matplotlib and tqdm.
"""

import argparse
import copy
from pathlib import Path
from typing import Any, NamedTuple

import torch
from matplotlib.figure import Figure
from torch import Tensor
from tqdm import trange
from transformers import AutoModelForCausalLM, AutoTokenizer

import aleator as al
from aleator.distributions import Categorical

PROMPTS = ["The weather today is", "When I came home last night, I saw"]
ANSWERS, LONGEST, KL_WEIGHT, LEARNING_RATE = 8, 12, 0.05, 3e-5
BASELINES = {"grpo": al.Standardized, "rloo": al.LeaveOneOut}


def reward_of(text: str) -> float:
    return -abs(len(text.split()) - 3) - 2 * (not text.endswith("."))


class Batch(NamedTuple):
    """A row for each answer to each prompt. Prompts are padded left, and answers right."""

    tokens: Tensor
    attention: Tensor
    answer_length: int
    texts: list[str]
    reward: Tensor


def positions_of(attention: Tensor) -> Tensor:
    return (attention.cumsum(1) - 1).clamp_min(0)


@torch.no_grad()
def generate(model: Any, tokenizer: Any, prompts: list[str], longest: int = LONGEST) -> Batch:
    """Draws from the model's own distribution, which is the one that is scored.

    `model.generate` would apply the checkpoint's settings, such as `min_p` or `suppress_tokens`.
    """
    asked = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
    ends = torch.tensor([tokenizer.eos_token_id, tokenizer.convert_tokens_to_ids(".")])
    tokens, attention = (
        asked[key].repeat_interleave(ANSWERS, 0) for key in ("input_ids", "attention_mask")
    )
    new, cache, alive, length = tokens, None, torch.ones(len(tokens), 1, dtype=torch.bool), 0
    while length < longest and alive.any():
        positions = positions_of(attention)[:, -new.size(1) :]
        output = model(
            new,
            attention_mask=attention,
            position_ids=positions,
            past_key_values=cache,
            use_cache=True,
            logits_to_keep=1,
        )
        new = Categorical(logits=output.logits).sample().where(alive, tokenizer.pad_token_id)
        tokens, attention = torch.cat([tokens, new], 1), torch.cat([attention, alive], 1)
        cache, alive, length = output.past_key_values, alive & ~torch.isin(new, ends), length + 1
    texts = tokenizer.batch_decode(tokens[:, -length:], skip_special_tokens=True)
    reward = torch.tensor([reward_of(text) for text in texts], dtype=torch.float32)
    return Batch(tokens, attention, length, texts, reward)


def logits_of(model: Any, batch: Batch) -> Tensor:
    """For each token of the answers, in one pass."""
    attention = batch.attention[:, :-1]
    logits: Tensor = model(
        batch.tokens[:, :-1],
        attention_mask=attention,
        position_ids=positions_of(attention),
        logits_to_keep=batch.answer_length,
        use_cache=False,
    ).logits
    return logits


def backward(model: Any, reference: Any, batch: Batch, method: str) -> dict[str, Tensor]:
    """TRL's loss for GRPO, which averages an answer's tokens; or RLOO's, which adds them up."""
    alive = batch.attention[:, -batch.answer_length :] == 1
    prompt = al.Plate("prompt", len(batch.texts) // ANSWERS)
    lengths = al.wrap(alive.sum(1).view(-1, ANSWERS), prompt)
    answer = al.Plate("answer", ANSWERS, 1 / (ANSWERS * lengths) if method == "grpo" else None)
    time = al.Plate("time", batch.answer_length, ordered=True)

    def each(rows: Tensor, *more: al.Plate) -> Tensor:
        return al.wrap(rows.unflatten(0, (-1, ANSWERS)), [prompt, answer, *more])

    token = each(batch.tokens[:, -time.size :], time)
    with torch.no_grad():
        at_first = Categorical(logits=each(logits_of(reference, batch), time)).log_prob(token)
    log_prob = Categorical(logits=each(logits_of(model, batch), time)).log_prob(token)
    graph, gap = al.Graph(), (at_first - log_prob).where(each(alive, time), 0)
    with graph.mask(each(alive, time)):
        graph.score("token", log_prob=log_prob, baseline=BASELINES[method](over=answer))
        graph.add_loss("kl", KL_WEIGHT * (gap.exp() - gap - 1))
    graph.add_cost("reward", -each(batch.reward))
    graph.backward()
    return graph.costs()


def load(name: str) -> tuple[Any, Any]:
    tokenizer = AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    # With dropout on, the scoring pass would not be the model that generated.
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval(), tokenizer


def train(model: Any, tokenizer: Any, method: str, steps: int) -> list[float]:
    """Returns each step's mean reward."""
    reference = copy.deepcopy(model).requires_grad_(False)
    optimiser = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    rewards = []
    progress = trange(steps)
    for _ in progress:
        batch = generate(model, tokenizer, PROMPTS)
        optimiser.zero_grad()
        costs = backward(model, reference, batch, method)
        optimiser.step()
        rewards.append(-float(costs["reward"]))
        progress.set_postfix(reward=rewards[-1], kl=float(costs["kl"]) / KL_WEIGHT)
    return rewards


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--method", choices=BASELINES, default="grpo")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--curve", type=Path, default=Path("out/language_model.svg"))
    flags = parser.parse_args()
    flags.curve.parent.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(flags.seed)
    model, tokenizer = load(flags.model)
    rewards = train(model, tokenizer, flags.method, flags.steps)
    for name, some in (("first", rewards[:5]), ("last", rewards[-5:])):
        print(f"mean reward in the {name} {len(some)} steps: {torch.tensor(some).mean():.2f}")
    texts = generate(model, tokenizer, PROMPTS).texts
    print(*(a + b for a, b in zip(PROMPTS, texts[::ANSWERS], strict=True)), sep="\n")
    figure = Figure()
    figure.add_subplot(xlabel="step", ylabel="mean reward").plot(rewards)
    figure.savefig(flags.curve)
    print(f"learning curve: {flags.curve}")


if __name__ == "__main__":
    main()
