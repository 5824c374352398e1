"""Hugging Face models, unchanged. They are tiny and untrained, so nothing is downloaded."""

import importlib
import inspect
import itertools
import operator
import re

import pytest
import torch
from torch.testing import assert_close

import aleator as al
from aleator._torch_internals import ARGUMENT_CHECKS

transformers = pytest.importorskip("transformers")
SIZES = {"vocab_size": 3, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


def tiny(kind, name, **more):
    config = transformers.AutoConfig.for_model(
        name, bos_token_id=None, eos_token_id=None, initializer_range=0.3, **SIZES, **more
    )
    return kind.from_config(config, attn_implementation="sdpa").eval()


@pytest.mark.parametrize("lengths", [[4, 2, 3], [4, 4, 4]])
@pytest.mark.parametrize("name", ["gpt2", "llama", "bert"])
def test_a_padding_mask_under_sdpa(name, lengths):
    model = tiny(transformers.AutoModel, name, intermediate_size=8)
    tokens, mask = (
        torch.randint(3, (3, 4)),
        (torch.arange(4) < torch.tensor(lengths)[:, None]).long(),
    )
    data = al.Plate("data", 3)
    got = model(
        al.independent(tokens, 0, data)[None], attention_mask=al.independent(mask, 0, data)[None]
    )
    expected = model(tokens, attention_mask=mask)
    assert_close(al.unwrap(got.last_hidden_state[0]), expected.last_hidden_state)


@pytest.mark.parametrize(
    "place", [key for key in ARGUMENT_CHECKS if key[0].startswith("transformers.")], ids=":".join
)
def test_each_short_cut_that_we_name_still_asks_about_all_elements(place):
    function = operator.attrgetter(place[1])(importlib.import_module(place[0]))
    # It asks itself, or tests the answer of one of the others.
    assert re.search(r"\.all\(|_all\(|and _ignore_", inspect.getsource(function))


def reward(tokens):
    return (tokens[..., 1] == tokens[..., 2]).float() + tokens[..., 2]


def generate(function, model):
    prompt = torch.tensor([[1]])
    return function(
        model,
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=True,
        top_k=0,
        max_new_tokens=2,
    )[0]


def test_generate_gets_the_gradient_of_its_own_samples():
    model = tiny(transformers.AutoModelForCausalLM, "gpt2")
    # The same code, without its decorator that switches gradients off.
    with_gradients = inspect.unwrap(type(model).generate)
    bias = model.transformer.ln_f.bias

    def log_prob(tokens):
        log_p = model(tokens[:, :-1]).logits.log_softmax(-1)
        return log_p.gather(2, tokens[:, 1:, None]).sum((1, 2))

    every = torch.tensor([[1, *pair] for pair in itertools.product(range(3), repeat=2)])
    exact = torch.autograd.grad((log_prob(every).exp() * reward(every)).sum(), bias)[0]
    gradients = []
    for _ in range(600):
        with al.Graph(strict=True) as graph:
            tokens = generate(with_gradients, model)
            graph.add_cost("reward", reward(tokens) - 1)
        gradients.append(torch.autograd.grad(graph.surrogate(), bias)[0])
    gradients = torch.stack(gradients)
    tolerance = 5 * gradients.std(0) / 600**0.5
    assert ((gradients.mean(0) - exact).abs() <= tolerance).all()
    assert (exact.abs() > tolerance).any()


def test_generate_under_its_own_no_grad_is_refused():
    model = tiny(transformers.AutoModelForCausalLM, "gpt2")
    with pytest.raises(RuntimeError, match="no_grad"), al.Graph() as graph:
        graph.add_cost("reward", reward(generate(type(model).generate, model)))
