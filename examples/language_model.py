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


def generate(model: Any, tokenizer: Any, prompts: list[str], longest: int = LONGEST) -> Batch:
    asked = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
    ends = [tokenizer.eos_token_id, tokenizer.convert_tokens_to_ids(".")]
    # These settings draw from the model's own distribution, which is the one that is scored.
    exact = {"do_sample": True, "top_k": 0, "top_p": 1.0, "temperature": 1.0}
    tokens = model.generate(
        **asked,
        **exact,
        repetition_penalty=1.0,
        num_return_sequences=ANSWERS,
        max_new_tokens=longest,
        eos_token_id=ends,
        pad_token_id=tokenizer.pad_token_id,
    )
    answers = tokens[:, asked.input_ids.size(1) :]
    is_end = torch.isin(answers, torch.tensor(ends)).long()
    alive = is_end.cumsum(1) == is_end
    attention = torch.cat([asked.attention_mask.repeat_interleave(ANSWERS, 0), alive], 1)
    texts = tokenizer.batch_decode(answers, skip_special_tokens=True)
    reward = torch.tensor([reward_of(text) for text in texts], dtype=torch.float32)
    return Batch(tokens, attention, answers.size(1), texts, reward)


def logits_of(model: Any, batch: Batch) -> Tensor:
    """For each token of the answers, in one pass."""
    attention = batch.attention[:, :-1]
    logits: Tensor = model(
        batch.tokens[:, :-1],
        attention_mask=attention,
        position_ids=(attention.cumsum(1) - 1).clamp_min(0),
        logits_to_keep=batch.answer_length,
        use_cache=False,
    ).logits
    return logits


def backward(model: Any, reference: Any, batch: Batch, method: str) -> dict[str, Tensor]:
    prompt, answer = al.Plate("prompt", len(batch.texts) // ANSWERS), al.Plate("answer", ANSWERS)
    time = al.Plate("time", batch.answer_length, ordered=True)

    def each(rows: Tensor, *more: al.Plate) -> Tensor:
        return al.wrap(rows.unflatten(0, (-1, ANSWERS)), [prompt, answer, *more])

    token = each(batch.tokens[:, -time.size :], time)
    with torch.no_grad():
        at_first = Categorical(logits=each(logits_of(reference, batch), time)).log_prob(token)
    policy = Categorical(logits=each(logits_of(model, batch), time))
    graph = al.Graph()
    with graph.mask(each(batch.attention[:, -time.size :], time) == 1):
        token = graph.score("token", policy, token, BASELINES[method](over=answer))
        graph.add_cost("kl", KL_WEIGHT * (policy.log_prob(token) - at_first))
    graph.add_cost("reward", -each(batch.reward))
    del policy  # It holds the logits, which the backward pass does not need.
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
