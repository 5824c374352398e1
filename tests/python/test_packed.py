import copy
import io
import pickle
from pathlib import Path

import pytest
import torch

import aleator as al


def test_it_reads_like_a_tensor():
    packed = al.pack(torch.tensor([[1, 2, 3], [4, 5, 6]]), 4)
    assert isinstance(packed, al.PackedTensor) and type(packed + 1) is torch.Tensor
    assert repr(packed) == "packed([[1, 2, 3],\n        [4, 5, 6]], bits=4)"
    assert packed.T.tolist() == packed.numpy().T.tolist() == [[1, 4], [2, 5], [3, 6]]
    assert f"{packed[1, 2]:02d}" == "06" and f"{packed[1, 2]}" == "6"
    assert packed.new_tensor([200]).equal(torch.tensor([200], dtype=torch.uint8))
    assert torch.tensor([packed[0, 0], packed[1, 1]]).tolist() == [1, 5]
    assert "bits=4), plates=[Plate('rows', 2)]" in repr(al.independent(packed, 0, "rows"))


@pytest.mark.parametrize("bits", range(1, 8))
def test_python_indexing(bits):
    plain = torch.randint(1 << bits, (70, 9), dtype=torch.uint8)
    packed = al.pack(plain, bits)
    rows = torch.tensor([3, -1])
    for index in (5, (slice(1, None, 3), 2), rows, (rows, rows), (..., None, rows), plain > 0):
        assert al.unpack(packed[index]).equal(plain[index])
        for value in (1, torch.randint_like(plain[index], 1 << bits)):
            packed[index] = plain[index] = value
            assert al.unpack(packed).equal(plain)
        for unfit in (1 << bits, -255, 0.5):
            with pytest.raises(RuntimeError, match="does not fit"):
                packed[index] = unfit
        assert al.unpack(packed).equal(plain)
    with pytest.raises(IndexError):
        packed[torch.tensor([70])]


def test_copies_and_pickles(tmp_path):
    packed = al.packed_random((5, 7), 3)[1:, ::2]
    file = io.BytesIO()
    torch.save({"buffer": packed}, file)
    with torch.serialization.safe_globals([al.restore_packed]):
        loaded = torch.load(io.BytesIO(file.getvalue()))["buffer"]
    al.save_packed(packed, tmp_path / "p")
    expected = packed.tolist()
    twins = (
        loaded,
        pickle.loads(pickle.dumps(packed)),
        copy.deepcopy(packed),
        al.load_packed(tmp_path / "p"),
    )
    packed.zero_()
    for twin in twins:
        assert (twin.tolist(), al.packed_bits(twin), len(al.packed_bytes(twin))) == (expected, 3, 6)


def test_version_1_of_the_pickle_opens():
    sample = Path(__file__).parents[1] / "wrapper/packed/packed_v1.pickle"
    assert pickle.loads(sample.read_bytes()).tolist() == [[1, 2, 3], [4, 5, 6]]
    with pytest.raises(RuntimeError, match="upgrade"):
        al.restore_packed(2, torch.zeros(1, dtype=torch.uint8), (1,), 1)


def test_as_a_module_buffer():
    layer, other = torch.nn.Module(), torch.nn.Module()
    layer.register_buffer("codes", al.packed_random((4, 4), 2))
    other.register_buffer("codes", al.packed_zeros((4, 4), 2))
    other.load_state_dict(layer.to("cpu", torch.float64).state_dict())
    assert al.packed_bytes(other.codes).equal(al.packed_bytes(layer.codes))
    parameter = torch.nn.Parameter(layer.codes, requires_grad=False)
    assert isinstance(copy.deepcopy(parameter), torch.nn.Parameter)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_as_a_data_set(start):
    packed = al.packed_random((6, 5), 3).share_memory_()
    assert packed.is_shared()
    rows = torch.utils.data.TensorDataset(packed)
    batches = torch.utils.data.DataLoader(
        rows, batch_size=4, num_workers=1, multiprocessing_context=start
    )
    assert torch.cat([batch for (batch,) in batches]).equal(al.unpack(packed))


def test_a_compiled_step_reads_and_writes_the_packed_bytes():
    table = al.pack(torch.tensor([[1, 0, 3], [2, 7, 5]]), 3)
    w, runs = torch.ones(3, requires_grad=True), al.packed_zeros([2], 4)

    def model(graph, rows):
        runs[1:].add_(1)
        graph.add_cost("cost", (table[rows] * w).sum() + table.t()[1].sum())

    step = al.compile(model)
    for i in range(6):
        table[0, 1], rows, w.grad = i, torch.tensor([i % 2, 1]), None
        plain = al.unpack(table)
        assert step(rows) == plain[rows].sum() + plain[:, 1].sum()
        assert w.grad.tolist() == plain[rows].sum(0).tolist()
    assert not step.why_uncompiled and runs.tolist() == [0, 6]
