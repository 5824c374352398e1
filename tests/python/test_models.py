"""Everyday code and torch.nn layers, against a loop over samples."""

import copy

import pytest
import torch
import torch.nn.functional as F
from per_sample import assert_per_sample
from torch import nn, randn
from torch.utils.checkpoint import checkpoint

import aleator as al

pytestmark = [pytest.mark.usefixtures("float64"), pytest.mark.filterwarnings("error")]


def first(result):
    return result[0] if isinstance(result, tuple) else result


LAYERS = {
    "conv1d": (lambda: nn.Conv1d(2, 4, 3, groups=2, padding="same"), (3, 2, 5)),
    "conv2d": (lambda: nn.Conv2d(2, 3, 3, padding=1, padding_mode="reflect"), (3, 2, 4, 4)),
    "conv2d_unbatched": (lambda: nn.Conv2d(3, 2, 3), (3, 4, 4)),
    "conv3d": (lambda: nn.Conv3d(2, 3, 2), (1, 2, 3, 3, 3)),
    "conv_transpose2d": (lambda: nn.ConvTranspose2d(2, 3, 3, stride=2), (3, 2, 2, 2)),
    "max_pool": (lambda: nn.MaxPool2d(2), (3, 2, 4, 4)),
    "adaptive_pool": (lambda: nn.AdaptiveAvgPool2d(1), (3, 4, 4)),
    "upsample": (lambda: nn.Upsample(scale_factor=2, mode="bilinear"), (1, 2, 3, 3)),
    "rnn": (lambda: nn.RNN(2, 3, nonlinearity="relu"), (3, 2, 2)),
    "lstm": (lambda: nn.LSTM(2, 3, num_layers=2, bidirectional=True), (3, 2, 2)),
    "lstm_projected": (lambda: nn.LSTM(2, 3, proj_size=2, batch_first=True), (3, 2, 2)),
    "lstm_unbatched": (lambda: nn.LSTM(2, 3), (3, 2)),
    "gru": (lambda: nn.GRU(2, 3, batch_first=True), (3, 2, 2)),
    "lstm_cell": (lambda: nn.LSTMCell(2, 3), (3, 2)),
    "gru_cell": (lambda: nn.GRUCell(2, 3), (2,)),
    "rnn_cell": (lambda: nn.RNNCell(2, 3), (3, 2)),
    "transformer": (lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0), (3, 2, 4)),
    "batch_norm": (lambda: nn.BatchNorm2d(2), (3, 2, 2, 2)),
    "batch_norm_eval": (lambda: nn.BatchNorm1d(2).eval(), (3, 2)),
    "instance_norm": (
        lambda: nn.InstanceNorm1d(2, affine=True, track_running_stats=True),
        (3, 2, 3),
    ),
    "group_norm": (lambda: nn.GroupNorm(2, 4), (3, 4, 2)),
    "layer_norm": (lambda: nn.LayerNorm([2, 3]), (2, 3)),
    "rms_norm": (lambda: nn.RMSNorm(3), (3,)),
    "local_response_norm": (lambda: nn.LocalResponseNorm(2), (3, 2, 3)),
    "weight_norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(3, 2)), (3,)),
    "prelu": (lambda: nn.PReLU(2), (3, 2)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_without_looping(name):
    make, shape = LAYERS[name]
    layer = make()
    with al.LoopLog(forbid=True):
        assert_per_sample(lambda x: first(layer(x)), randn(shape), parameters=layer.parameters())


@pytest.mark.parametrize("plated", [(0,), (1,), (1, 2)])
def test_recurrent_state(plated):
    lstm = nn.LSTM(2, 3, batch_first=True)

    def run(x, h, c):
        output, (last_h, last_c) = lstm(x, (h, c))
        return torch.cat([output.flatten(), last_h.flatten(), last_c.flatten()])

    examples = randn(2, 3, 2), randn(1, 2, 3), randn(1, 2, 3)
    assert_per_sample(run, *examples, parameters=lstm.parameters(), plated=plated)


@pytest.mark.parametrize("plated", [(0,), (1,), (0, 1)])
@pytest.mark.parametrize("need_weights", [False, True])
def test_attention(plated, need_weights):
    layer = nn.MultiheadAttention(4, 2, batch_first=True)

    def attend(x, mask):
        return layer(x, x, x, attn_mask=mask, need_weights=need_weights)[0]

    with al.LoopLog(forbid=True):
        assert_per_sample(
            attend, randn(2, 3, 4), randn(3, 3), parameters=layer.parameters(), plated=plated
        )


def test_transformer_fast_path():
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval()
    with torch.no_grad():
        assert_per_sample(layer, randn(2, 3, 4))


def test_embeddings():
    table, bag = nn.Embedding(4, 3, padding_idx=0), nn.EmbeddingBag(4, 3)
    assert_per_sample(
        lambda i: table(i).sum(1) + bag(i),
        torch.tensor([[0, 1, 2], [3, 3, 1]]),
        parameters=[table.weight, bag.weight],
    )


@pytest.mark.parametrize("plated", [(0,), (1,), (0, 1)])
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_classification_losses(plated, reduction):
    options = {"weight": torch.rand(3), "ignore_index": 1, "reduction": reduction}

    def losses(x, y):
        return F.cross_entropy(x, y, label_smoothing=0.1, **options) + F.nll_loss(x, y, **options)

    with al.LoopLog(forbid=True):
        assert_per_sample(losses, randn(4, 3), torch.tensor([0, 1, 2, 2]), plated=plated)
        assert_per_sample(F.cross_entropy, randn(3), torch.tensor(2), plated=plated)


def fill(x, i):
    out = x.new_zeros(2, 3)
    out[0] = x
    out[1, i] = 5
    out[:, 1:] *= 2
    out[1, 0] = x[i[0]]
    out[out < 0] = 0
    return out


def count(x, i):
    counts = torch.zeros_like(x)
    for k in i:
        counts[k] += x[k]
    return counts


def cube(x):
    return x[:, None, None] * torch.arange(27.0).view(3, 3, 3)


def assign_beside_an_index(x, i):
    out = cube(x)
    out[i[0], :, [2, 0, 1]] = torch.outer(x, x.exp())
    out[0, i[1]] = i
    return out


def alias_rows(x, i):
    table, k = cube(x), i[0].clone()
    u, v, inner = table[k], table[k], table[k][i[1]]
    column = v[:, 0]
    k.zero_()
    table *= 10
    u += 1
    v += x
    return torch.cat([table.flatten(), u.flatten(), inner, column])


def packed(x, i):
    sequence = nn.utils.rnn.pack_padded_sequence(torch.outer(x, x)[:, :2, None], [3, 2])
    return nn.utils.rnn.pad_packed_sequence(PACKED_GRU(sequence)[0])[0]


PACKED_GRU = nn.GRU(1, 2, dtype=torch.float64)

SNIPPETS = {
    "scalar_then_index": lambda x, i: cube(x)[i[0], :, [2, 0, 1]],
    "index_then_scalar": lambda x, i: cube(x)[None][:, i, ..., i[0]],
    "scalar_then_mask": lambda x, i: cube(x)[i[0], :, torch.tensor([True, False, True])],
    "scalar_between": lambda x, i: cube(x)[..., None][:, i, i[0], [0, 0, 0]],
    "assign_beside_an_index": assign_beside_an_index,
    "alias_rows": alias_rows,
    "packed": packed,
    "half": lambda x, i: (torch.tensor([1e-3]).half() * (x[0].abs() + 1e5).float()).detach(),
    "narrow_integers": lambda x, i: torch.tensor([0, 2], dtype=torch.int32) == i[0] + 2**32,
    "lookup": lambda x, i: x[i[0]] + torch.arange(3.0)[i[1]],
    "column": lambda x, i: torch.outer(x, x)[:, i[0]],
    "fancy": lambda x, i: x[None, i, None][..., 0] + x[[0, 2]].sum(),
    "assign": fill,
    "count": count,
    "scatter": lambda x, i: torch.zeros(3).scatter_add(0, i, x) + x.index_add(0, i, x),
    "iterate": lambda x, i: sum(a * b for a, b in zip(x, i, strict=True)) / len(x),
    "einsum": lambda x, i: torch.einsum("i,j->ji", x, x.flip(0)) @ i.double(),
    "sort": lambda x, i: x.sort().values * x.topk(1).indices + x.median(),
    "reflected": lambda x, i: 2**x - 1 / x + (3 - i) % 2 + reversed(x),
    "legacy": lambda x, i: x.new(3).fill_(2) * x.new_tensor([1, 2, 3]) + x.new([1.0]) * x,
    "casts": lambda x, i: i.type_as(x) + x.type(torch.int64) + i.to(x) * x.data,
    "distribution": lambda x, i: torch.distributions.Categorical(logits=x).log_prob(i),
}


@pytest.mark.parametrize("name", SNIPPETS)
def test_everyday_code(name):
    assert_per_sample(SNIPPETS[name], randn(3), torch.tensor([0, 2, 2]))


@pytest.mark.parametrize("layer", [nn.BatchNorm1d, nn.InstanceNorm1d])
def test_running_statistics_are_the_mean_of_each_samples(layer):
    norm = layer(2, track_running_stats=True)
    batches = randn(4, 3, 2, 5)
    alone = [copy.deepcopy(norm) for _ in batches]
    for one, batch in zip(alone, batches, strict=True):
        one(batch)
    norm(al.independent(batches, 0, "samples"))
    for name in ("running_mean", "running_var"):
        expected = torch.stack([getattr(one, name) for one in alone]).mean(0)
        torch.testing.assert_close(getattr(norm, name), expected)


@pytest.mark.parametrize("plated", [(0,), (1,), (0, 1)])
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(plated, reentrant):
    layer = nn.Linear(3, 3)

    def block(x, y):
        return layer(x).tanh() * y.exp(), x.sin()

    def run(x, y):
        a, b = checkpoint(block, x * 2, y, use_reentrant=reentrant)
        return a * b

    assert_per_sample(run, randn(3), randn(3), parameters=layer.parameters(), plated=plated)


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_without_gradients(context):
    net = nn.Sequential(nn.Conv1d(1, 2, 2), nn.ReLU(inplace=True), nn.Flatten(0), nn.Linear(4, 1))
    with context():
        assert_per_sample(net, randn(1, 3))


@pytest.mark.parametrize("name", ["conv2d", "lstm_cell", "transformer", "layer_norm"])
def test_autocast(name):
    make, shape = LAYERS[name]
    layer, x = make().float(), randn(2, *shape).float()
    with torch.autocast("cpu"):
        expected = torch.stack([first(layer(sample)) for sample in x])
        actual = al.unwrap(first(layer(al.independent(x, 0, "samples"))))
    torch.testing.assert_close(actual, expected, atol=0.05, rtol=0.02)


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.save_for_backward(x, scale)
        return x.round(), x.argmax()

    @staticmethod
    def backward(ctx, gradient, _):
        x, scale = ctx.saved_tensors
        return 7 * gradient * scale, (gradient * x).sum()


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, gradient):
        return 5 * gradient


@pytest.mark.parametrize("plated", [(0,), (0, 1)])
def test_custom_functions(plated):
    def run(x, scale):
        rounded, largest = Scaled.apply(x, scale)
        return Doubled.apply(rounded * largest + x)

    assert_per_sample(run, randn(3), randn(()), plated=plated)


def test_a_custom_function_whose_output_drops_a_plate_is_refused():
    x, scales = randn(3, requires_grad=True), randn(4, requires_grad=True)
    rounded, _ = Scaled.apply(x, al.independent(scales, 0, "samples"))
    with pytest.raises(RuntimeError, match="deterministic"):
        al.unwrap(rounded).sum().backward()


def test_a_custom_function_that_writes_to_an_alias_is_refused():
    x = al.independent(randn(2, 3, requires_grad=True), 0, "samples") * 1
    for target in (x[0], x[al.tag(torch.tensor(0), "z")]):
        with pytest.raises(RuntimeError, match="aliases"):
            Doubled.apply(target)


def test_a_users_operator():
    @torch.library.custom_op("aleator_test::reverse", mutates_args=())
    def reverse(x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(x.numpy(force=True)[::-1].copy())

    reverse.register_autograd(lambda ctx, gradient: gradient.flip(0))
    with al.LoopLog() as log:
        assert_per_sample(reverse, randn(3, 2))
    assert log.calls == {"aleator_test::reverse": 1}
