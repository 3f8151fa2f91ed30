"""Launches a kernel through the framework that the argument names.

Those that can take a register cap get one that is far too tight, so that there is something to suggest.
"""

import sys
from pathlib import Path

N = 16384
STEPS = 6


def with_triton():
    global tl
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def crowded(source, target, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        values = tl.load(source + at)
        for _ in range(30):
            values = values * 0.5 + tl.max(values) * 0.25
        tl.store(target + at, values)

    source = torch.rand(64 * N, device="cuda")
    target = torch.empty_like(source)
    for _ in range(STEPS):
        crowded[(128,)](source, target, BLOCK=8192, maxnreg=24)
    torch.cuda.synchronize()


def with_cupy():
    import cupy

    kernel = cupy.RawKernel(Path("kernel.cu").read_text(), "crowded", options=("--maxrregcount=32", "-lineinfo"))
    source, target = cupy.linspace(0, 1, N, dtype="f"), cupy.empty(N, "f")
    for _ in range(STEPS):
        kernel((N // 256,), (256,), (source, target))
    cupy.cuda.Device().synchronize()


def with_numba():
    global cuda, numpy
    import numpy

    # numba-cuda 0.30 needs a name that NumPy 2.5 dropped.
    numpy.row_stack = numpy.vstack
    from numba import cuda

    @cuda.jit(lineinfo=True, max_registers=24)
    def crowded(source, target):
        i = cuda.grid(1)
        values = cuda.local.array(24, numpy.float64)
        for k in range(24):
            values[k] = source[(i + 37 * k) % N]
        for _ in range(source.size // 512):
            for k in range(24):
                values[k] = values[k] * 0.25 + values[(k + 7) % 24]
        total = 0.0
        for k in range(24):
            total += values[k]
        target[i] = total

    source, target = cuda.to_device(numpy.linspace(0, 1, N)), cuda.device_array(N)
    for _ in range(STEPS):
        crowded[N // 256, 256](source, target)
    cuda.synchronize()


def with_extension():
    """The extension's kernel runs only from a graph, between kernels of PyTorch's own."""
    import torch
    from torch.utils.cpp_extension import load_inline

    launch = """
    void launch(const float *in, float *out, void *stream) {
        crowded<<<64, 256, 0, (cudaStream_t)stream>>>(in, out);
    }"""
    binding = """
    #include <ATen/core/Tensor.h>
    #include <torch/library.h>
    void launch(const float *, float *, void *);
    TORCH_LIBRARY(tests, library) {
        library.def("crowded", [](at::Tensor in, at::Tensor out, int64_t stream) {
            launch(in.data_ptr<float>(), out.data_ptr<float>(), (void *)stream);
        });
    }"""
    kernel = Path("kernel.cu").read_text() + launch
    load_inline("tests", binding, kernel, is_python_module=False, no_implicit_headers=True, build_directory=".")
    source, target = torch.rand(N, device="cuda"), torch.empty(N, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        torch.ops.tests.crowded(source * 0.5, target, torch.cuda.current_stream().cuda_stream)
        source.copy_(target.sin())
    for _ in range(STEPS):
        graph.replay()
    torch.cuda.synchronize()


def with_compile():
    """A training step: Inductor's kernels, each with several candidates, between those of cuBLAS and ATen."""
    import torch

    torch.manual_seed(0)
    layers = [torch.nn.Linear(1024, 2048), torch.nn.GELU(), torch.nn.LayerNorm(2048), torch.nn.Linear(2048, 1024)]
    model = torch.nn.Sequential(*layers).cuda().bfloat16()
    source = torch.randn(4096, 1024, device="cuda", dtype=torch.bfloat16)

    @torch.compile
    def loss(values):
        return model(values).float().log_softmax(-1).square().mean()

    for _ in range(STEPS):
        loss(source.sin()).backward()
    torch.cuda.synchronize()


def with_reduction():
    """Inductor times candidates of a long reduction that takes many registers, even with a warm cache."""
    import torch

    @torch.compile
    def step(values):
        return (values.sin() * values.cos() + values.erf()).var(-1)

    values = torch.rand(4096, 8192, device="cuda")
    for _ in range(STEPS):
        step(values)
    torch.cuda.synchronize()


def with_max_autotune():
    """This mode also tries templates for the product, searches around the best candidate, and makes a graph."""
    import torch

    values, weights = (torch.rand(rows, 512, device="cuda", dtype=torch.float16) for rows in (2048, 512))

    @torch.compile(mode="max-autotune")
    def step(values):
        return torch.relu(values @ weights).float().softmax(-1)

    for _ in range(STEPS):
        step(values)
    torch.cuda.synchronize()


def with_jax():
    """XLA autotunes the product."""
    import jax
    import numpy

    @jax.jit
    def step(values, weights):
        hidden = jax.nn.gelu(values @ weights)
        hidden = (hidden - hidden.mean(0)) / hidden.std(0)
        return jax.nn.softmax(hidden) + jax.numpy.sin(values)

    random = numpy.random.default_rng(0)
    values = jax.device_put(random.standard_normal((4096, 1024), "f"))
    weights = jax.device_put(random.standard_normal((1024, 1024), "f"))
    for _ in range(STEPS):
        values = step(values, weights)
    values.block_until_ready()


def with_autotune():
    global tl
    import torch
    import triton
    import triton.language as tl

    @triton.autotune([triton.Config({"BLOCK": block}) for block in (256, 1024, 4096)], key=[])
    @triton.jit
    def waves(source, target, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(target + at, tl.sin(tl.load(source + at)))

    source = torch.rand(256 * N, device="cuda")
    target = torch.empty_like(source)
    for _ in range(STEPS):
        waves[lambda chosen: (256 * N // chosen["BLOCK"],)](source, target)
    torch.cuda.synchronize()


def with_eager():
    import torch

    torch.ones(N, device="cuda").sin().sum().item()


def with_profiler():
    import torch

    values = torch.rand(N, device="cuda")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
        for _ in range(100):
            values += 1
        torch.cuda.synchronize()


globals()[f"with_{sys.argv[1]}"]()
