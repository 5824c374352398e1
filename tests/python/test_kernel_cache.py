"""The compiler that fused steps call, and the cache of its code."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close

import aleator as al
import aleator.distributions as D


class Compiler:
    """The system's, behind a script that keeps each source."""

    def __init__(self, folder):
        self.path, self.kept, self.cache = folder / "my c++", folder / "sources", folder / "a cache"
        self.kept.mkdir()
        real = os.environ.get("ALEATOR_CXX") or shutil.which("c++")
        keep = f'for a; do case "$a" in *.cc) cp "$a" "{self.kept}/$$";; esac; done'
        self.write(f'{keep}; exec "{real}" "$@"')

    def write(self, line):
        self.path.write_text(f"#!/bin/sh\n{line}\n")
        self.path.chmod(0o700)

    def sources(self):
        return [file.read_text() for file in sorted(self.kept.iterdir(), key=os.path.getmtime)]

    def entries(self):
        return sorted(self.cache.glob("*.aleator-kernels"))


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    made = Compiler(tmp_path)
    monkeypatch.setenv("ALEATOR_CXX", str(made.path))
    monkeypatch.setenv("ALEATOR_KERNEL_CACHE", str(made.cache))
    return made


def checked_step(factor=3.0):
    x = torch.arange(9.0)
    step = al.compile(lambda graph: graph.add_cost("c", (x * factor).sum()), fuse=True)
    with torch.no_grad():
        assert_close([step() for _ in range(4)], [torch.tensor(36 * factor)] * 4)
    return step


def chain(length, name="z"):
    weight = torch.tensor(0.5, requires_grad=True)

    def model(graph):
        state = torch.ones(())
        for t in range(length):
            state = (
                graph.sample(name, D.Bernoulli(logits=state * weight + 1 / (t + 1.5))) - state
            ).tanh()
            graph.add_cost(name, state.square())

    step = al.compile(model, particles=8)
    assert step.verify() and step.backend == "fused"


def test_the_code_does_not_grow_with_the_length(compiler):
    chain(100)
    chain(1000)
    sources = compiler.sources()
    short, long = (text[text.index("static bool kernel0") :] for text in (sources[0], sources[-1]))
    assert len(long) <= 1.1 * len(short) and long.count("threefry(") == 1


def test_rounds_that_do_more_now_and_then_share_their_code(compiler):
    weight = torch.tensor(0.5, requires_grad=True)

    def model(graph):
        state = torch.ones(())
        for t in range(500):
            state = (graph.sample("z", D.Bernoulli(logits=state * weight)) - state).tanh()
            state = state * 0.5 if t % 7 == 0 else state
            graph.add_cost("c", state.square() + (state.sin() if t % 30 == 0 else 0))

    step = al.compile(model, particles=129)
    assert step.verify() and step.backend == "fused"
    (source,) = compiler.sources()
    assert source[source.index("static bool kernel0") :].count("threefry(") <= 8


def test_no_name_of_the_users_reaches_the_code(compiler):
    chain(100, name='"); abort(); // secret')
    (source,) = compiler.sources()
    assert "secret" not in source and "weight" not in source[source.index("static bool kernel0") :]


def test_code_is_compiled_once_and_kept_private(compiler):
    assert checked_step().backend == checked_step().backend == "fused"
    assert len(compiler.sources()) == 1
    checked_step(factor=5.0)
    assert len(compiler.sources()) == 2 and sorted(compiler.cache.iterdir()) == compiler.entries()
    assert all(path.stat().st_mode & 0o077 == 0 for path in (compiler.cache, *compiler.entries()))


def test_the_key_has_the_compiler_and_the_processor(compiler, monkeypatch):
    checked_step()
    compiler.path.write_text(compiler.path.read_text() + "# A newer one.\n")
    checked_step()
    assert len(compiler.entries()) == 2
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        monkeypatch.setenv("ATEN_CPU_CAPABILITY", "default")
        checked_step()
        assert len(compiler.entries()) == 3


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "longer", "another's"])
def test_a_damaged_entry_is_made_again(compiler, damage):
    checked_step(factor=5.0)
    other = compiler.entries()[0].read_bytes()
    compiler.entries()[0].unlink()
    running = checked_step()
    (entry,) = compiler.entries()
    whole = entry.read_bytes()
    entry.write_bytes(
        {
            "empty": b"",
            "cut": whole[:-3000],
            "flipped": whole[:-3000] + bytes([whole[-3000] ^ 1]) + whole[-2999:],
            "longer": whole + b"\n",
            "another's": other,
        }[damage]
    )
    with torch.no_grad():
        assert running() == 108
    assert checked_step().backend == "fused" and len(compiler.sources()) == 3
    checked_step()
    assert len(compiler.sources()) == 3


def test_the_cache_is_bounded_and_removes_only_its_own_files(compiler):
    checked_step()
    (used,) = compiler.entries()
    os.utime(used, (0, 0))
    for age, name in enumerate(["a.aleator-kernels", "b.aleator-kernels", "notes.txt"], 1):
        with (compiler.cache / name).open("wb") as file:
            file.truncate(40 << 20)
        os.utime(compiler.cache / name, (1000 - age, 1000 - age))
    left_behind = compiler.cache / "aleator-compiling-killed"
    left_behind.mkdir()
    os.utime(left_behind, (0, 0))
    checked_step()
    checked_step(factor=5.0)
    names = {path.name for path in compiler.cache.iterdir()}
    assert names > {used.name, "a.aleator-kernels", "notes.txt"} and len(names) == 4


@pytest.mark.parametrize("kind", ["shared", "a file"])
def test_a_folder_that_is_not_private_is_not_used(compiler, kind):
    if kind == "shared":
        checked_step()
        compiler.cache.chmod(0o777)
    else:
        compiler.cache.write_text("mine")
    before = len(compiler.sources())
    assert checked_step().backend == "fused" and len(compiler.sources()) == before + 1
    assert kind == "shared" or compiler.cache.read_text() == "mine"


def test_threads_and_processes_compile_at_once(compiler):
    # No compiler starts until all five have missed the cache.
    wait = f'until [ "$(ls "{compiler.kept}" | wc -l)" -ge 5 ]; do sleep 0.1; done; exec'
    compiler.path.write_text(compiler.path.read_text().replace("exec", wait))
    code = "from test_kernel_cache import checked_step; assert checked_step().backend == 'fused'"
    others = [
        subprocess.Popen([sys.executable, "-c", code], cwd=os.path.dirname(__file__)) for _ in "ab"
    ]
    with ThreadPoolExecutor(3) as pool:
        assert {step.backend for step in pool.map(checked_step, [3.0] * 3)} == {"fused"}
    assert [other.wait() for other in others] == [0, 0]
    assert len(compiler.entries()) == 1 and sorted(compiler.cache.iterdir()) == compiler.entries()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (r"printf 'no such option \377'; exit 1", "failed; set ALEATOR_CXX .* no such option"),
        ("kill -9 $$", "failed"),
        ("exit 0", "failed"),
        ('for a; do case "$a" in *.so) echo junk > "$a";; esac; done', "cannot be loaded"),
    ],
)
def test_loops_serve_where_the_compiler_fails(compiler, line, words):
    compiler.write(line)
    step = checked_step()
    assert step.backend == "loops" and list(compiler.cache.iterdir()) == []
    assert re.search(words, step.why_unfused)


def test_loops_serve_where_there_is_no_compiler(compiler, monkeypatch):
    monkeypatch.setenv("ALEATOR_CXX", "no-such-compiler")
    assert "'no-such-compiler', which is no program" in checked_step().why_unfused
    # Nor does the working directory count as part of the PATH.
    shutil.copy(compiler.path, compiler.path.parent / "c++")
    monkeypatch.chdir(compiler.path.parent)
    monkeypatch.delenv("ALEATOR_CXX")
    monkeypatch.setenv("PATH", ".:")
    step = checked_step()
    assert step.backend == "loops" and "no C++ compiler" in step.why_unfused
