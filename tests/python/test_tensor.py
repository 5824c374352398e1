"""What Python can do to a tracked tensor beside calling operators, and the module itself."""

import copy
import io
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import aleator as al

PLATE = al.Plate("data", 2)


def plated(values=(1.0, 2.0)):
    return al.tag(al.wrap(torch.tensor(values), [PLATE]), "x")


def test_import_changes_nothing_in_torch():
    script = """
import sys, types, torch, torch.distributions
def state():
    owners = [m for n, m in sys.modules.items() if n.split(".")[0] == "torch"]
    owners += [c for m in owners for c in vars(m).values() if isinstance(c, type)]
    return {
        (id(owner), name): value for owner in owners for name, value in vars(owner).items()
        if name != "__warningregistry__"
    }, (
        torch.get_default_dtype(), torch.get_num_threads(), torch.is_grad_enabled(),
        torch.get_rng_state().tolist(), torch._C._len_torch_function_stack(),
        torch._C._len_torch_dispatch_stack(), torch._C._functorch._is_vmap_fallback_enabled(),
        str(torch._C._dispatch_tls_local_include_set()),
        str(torch._C._dispatch_tls_local_exclude_set()),
        torch._C._dispatch_has_backend_fallback(torch._C._dispatch_key_parse("DeferredInit")),
    )
attributes, settings = state()
import aleator
new_attributes, new_settings = state()
changed = [key for key, value in new_attributes.items() if attributes.get(key, ...) is not value]
assert len(attributes) > 10_000 and not changed, changed
assert settings == new_settings
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_is_a_tensor_with_the_shape_of_one_sample():
    x = al.independent(torch.zeros(2, 3), 0, "data")
    assert isinstance(x, torch.Tensor)
    assert (x.shape, len(x), x.type(), x.is_contiguous()) == ((3,), 3, "torch.FloatTensor", True)
    assert type(al.unwrap(x)) is torch.Tensor
    assert not torch.overrides.has_torch_function((x,))


def test_printing_shows_samples_plates_and_tags():
    assert repr(plated()) == "tracked(tensor([1., 2.]), plates=[Plate('data', 2)], tags=['x'])"
    assert f"{plated().long()}" == str(plated().long())
    assert f"{al.tag(torch.tensor(1.0), 'x'):.2f}" == "1.00"


READS = [bool, float, torch.Tensor.item, np.asarray, torch.from_dlpack]
READS += [lambda x: torch.tensor([x]), lambda x: torch.tensor([x.long()])]
READS += [lambda x: x.tolist(), lambda x: x.numpy(), lambda x: [0, 1, 2][x.long()]]


@pytest.mark.parametrize("read", READS)
def test_reading_refuses_plates_and_is_control_flow(read):
    with pytest.raises(RuntimeError, match=r"(?s)data.*unwrap"):
        read(plated())
    graph = al.Graph()
    z = graph.sample("z", torch.distributions.Bernoulli(1.0))
    repr(z)
    assert al.tags(graph.sample("before", torch.distributions.Bernoulli(0.5))) == ["before"]
    assert read(z) == 1
    assert al.tags(graph.sample("after", torch.distributions.Bernoulli(0.5))) == ["after", "z"]


@pytest.mark.parametrize(
    "action",
    [
        pickle.dumps,
        lambda x: torch.save(x, io.BytesIO()),
        lambda x: x.data_ptr(),
        lambda x: x.untyped_storage(),
        lambda x: x.apply_(abs),
        lambda x: f"{x:.2f}",
        lambda x: setattr(x, "data", torch.zeros(())),
        lambda x: setattr(torch.zeros(()), "data", x),
    ],
)
def test_what_cannot_work_explains(action):
    with pytest.raises(RuntimeError, match="unwrap"):
        action(plated())


def test_copies():
    x = plated()
    deep, shallow, data = copy.deepcopy(x), copy.copy(x), x.data
    x.add_(1)
    for other, values in [(deep, [1, 2]), (shallow, [2, 3]), (data, [2, 3])]:
        assert (al.plates(other), al.tags(other)) == ([PLATE], ["x"])
        assert al.unwrap(other).tolist() == values


def test_grad_and_hooks():
    x = plated().requires_grad_()
    y = x * 3
    z = y * y
    y.retain_grad()
    seen = []
    y.register_hook(lambda gradient: seen.append(gradient.shape) or gradient * 10)
    al.unwrap(z).sum().backward()
    assert seen == [()]
    assert al.unwrap(x.grad).tolist() == [180, 360]
    assert al.unwrap(y.grad).tolist() == [60, 120]
    with pytest.raises(RuntimeError, match=r"graph\.backward"):
        z.backward()


def test_a_tracked_leaf_can_be_optimised():
    x = torch.nn.Parameter(plated())
    al.unwrap(x * x).sum().backward()
    optimiser = torch.optim.SGD([x], lr=0.25)
    optimiser.step()
    optimiser.zero_grad()
    assert (al.unwrap(x).tolist(), x.grad) == ([0.5, 1], None)


def test_backward_on_a_merely_tagged_value():
    weight = torch.tensor(3.0, requires_grad=True)
    (al.tag(torch.tensor(2.0), "x") * weight).backward()
    assert weight.grad == 2


def test_autograd_grad_is_per_sample():
    weight = torch.tensor(3.0, requires_grad=True)
    x = plated() * weight
    (slope,) = torch.autograd.grad(x**3, x, create_graph=True)
    assert (al.plates(slope), al.tags(slope)) == ([PLATE], ["x"])
    assert al.unwrap(slope).tolist() == [27, 108]
    assert torch.autograd.grad(al.unwrap(slope).sum(), weight, retain_graph=True) == (90,)
    with pytest.raises(RuntimeError, match=r"aleator\.expand"):
        torch.autograd.grad(x**3, weight, allow_unused=True)


def test_deterministic():
    @al.deterministic
    def simulate(x, *, y, scale):
        return {"sum": scale * (x.numpy() + y.numpy()), "rest": [x, None]}

    other = al.Plate("other", 3)
    y = al.tag(al.wrap(torch.tensor([0.0, 10, 20]), other), "y")
    result = simulate(plated(), y=y, scale=2)
    assert al.tags(result["sum"]) == ["x", "y"]
    assert_close(al.unwrap(result["sum"]), al.unwrap(2 * (plated() + y)))
    assert al.tags(al.deterministic(lambda x: float(x))(al.tag(torch.ones(()), "x"))) == ["x"]
    with pytest.raises(TypeError, match="str"):
        al.deterministic(str)(plated())


def test_errors_are_ordinary_exceptions():
    with pytest.raises(RuntimeError, match=r"^Plate 'p': size must not be negative, but is -1$"):
        al.Plate("p", -1)
    with pytest.raises(TypeError):
        al.wrap([1.0], [PLATE])
    with pytest.raises(IndexError):
        plated().sum(1)
    total = torch.zeros(())
    with pytest.raises(RuntimeError, match=r"total = total \+ cost"):
        total += plated()
    assert total == 0


class Record(al.Mode):
    def __init__(self, log, label):
        self.log, self.label = log, label

    def handle(self, call):
        self.log.append((self.label, call.name))
        return call.run()


def test_modes_nest_and_stay_on_their_thread():
    log, x = [], plated()
    with Record(log, "outer"), Record(log, "inner"):
        y = x * 2
        thread = threading.Thread(target=torch.ones, args=(1,))
        thread.start()
        thread.join()
    torch.ones(1)
    assert log == [("inner", "aten::mul"), ("outer", "aten::mul")]
    assert al.unwrap(y).tolist() == [2, 4]


def test_a_mode_reads_and_changes_arguments():
    class Widen(al.Mode):
        def handle(self, call):
            return call.run([torch.float64 if a is torch.float16 else a for a in call.arguments])

    with Widen():
        x = torch.ones(2, 2, dtype=torch.float16)
        values, indices = (x * 3).cumsum(0).max(0)
        parts = torch.cat([x, x]).split(2)
        picked = x[:, indices].add_(1).sum().item()
    assert (values.dtype, values.tolist(), len(parts), picked) == (torch.float64, [6, 6], 2, 8)


@pytest.mark.parametrize(
    ("handle", "error"),
    [
        (lambda call: 1 / 0, ZeroDivisionError),
        (lambda call: None, RuntimeError),
        (lambda call: "text", TypeError),
        (lambda call: call.run([]), RuntimeError),
    ],
)
def test_a_modes_mistake_raises_and_unwinds(handle, error):
    mode = al.Mode()
    mode.handle = handle
    with pytest.raises(error), mode:
        torch.ones(1)
    assert torch.ones(1) == 1
