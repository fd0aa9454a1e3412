"""Triton kernels as users write them, and the vendor's compiler as far as it runs without CANN."""

import os
import subprocess
import tempfile
from pathlib import Path

import ascendnpuir
import triton
import triton.language as tl
from triton._C.libtriton import ir
from triton.backends.ascend.compiler import AscendBackend, _parse_linalg_metadata
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

TARGET = "Ascend910B1"
_TOOLS = Path(ascendnpuir.__file__).parent / "bin"
_ENABLED = ("auto-multi-buffer", "hfusion-compile", "hivm-compile", "triton-kernel-compile")


@triton.jit
def elementwise(x, y, out, count, OP: tl.constexpr, BLOCK: tl.constexpr):
    for start in range(0, 64 * BLOCK, BLOCK):
        at = tl.program_id(0) * 64 * BLOCK + start + tl.arange(0, BLOCK)
        a = tl.load(x + at, at < count).to(tl.float32)
        if OP == "swiglu":
            a = a / (1 + tl.exp(-a)) * tl.load(y + at, at < count).to(tl.float32)
        elif OP == "add":
            a += tl.load(y + at, at < count).to(tl.float32)
        else:
            a = tl.exp(a)
        tl.store(out + at, a.to(out.dtype.element_ty), at < count)


@triton.jit
def rowwise(x, y, out, count, OP: tl.constexpr, BLOCK: tl.constexpr, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)[None, :]
    for start in range(0, 64 * BLOCK, BLOCK):
        rows = (tl.program_id(0) * 64 * BLOCK + start + tl.arange(0, BLOCK))[:, None]
        a = tl.load(x + rows * WIDTH + columns, rows < count).to(tl.float32)
        if OP == "softmax":
            a = tl.exp(a - tl.max(a, 1)[:, None])
            a /= tl.sum(a, 1)[:, None]
        else:
            scale = tl.rsqrt(tl.sum(a * a, 1) / WIDTH + 1e-6)[:, None]
            a = a * scale * tl.load(y + columns).to(tl.float32)
        tl.store(out + rows * WIDTH + columns, a.to(out.dtype.element_ty), rows < count)


def fits(dtype, **constants):
    """Whether the compiler finds room in UB for the kernel, with double buffering."""
    kernel = rowwise if "WIDTH" in constants else elementwise
    pointer = f"*{dtype.replace('float', 'fp')}"
    types = {"x": pointer, "y": pointer, "out": pointer, "count": "i32"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.mlir").write_text(_linalg(ASTSource(kernel, types, constants)))
        flags = [f"--target={TARGET}", "--save-temps=kept", *(f"--enable-{x}" for x in _ENABLED)]
        # It always fails in the end, because its last stage belongs to CANN.
        done = subprocess.run(
            [_TOOLS / "bishengir-compile", "kernel.mlir", *flags, "-o", "kernel"],
            cwd=folder,
            env=os.environ | {"PATH": f"{_TOOLS}{os.pathsep}{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
            check=False,
        )
        if Path(folder, "kept", "module.hivm.opt.mlir").exists():
            return "enable-auto-multi-buffer to false" not in done.stdout
    if "overflow, requires" not in done.stdout:
        raise RuntimeError(done.stdout)
    return False


def _linalg(source):
    backend, context = AscendBackend(GPUTarget("npu", TARGET, 0)), ir.context()
    ir.load_dialects(context)
    options, stages = backend.parse_options({}), {}
    backend.add_stages(stages, options)
    module = source.make_ir(options, backend.get_codegen_implementation(), {}, context)
    metadata = dict(vars(options))
    for name in ("ttir", "ttadapter"):
        module = stages[name](module, metadata)
    return _parse_linalg_metadata(module, metadata)[0]
