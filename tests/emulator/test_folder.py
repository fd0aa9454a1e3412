"""Reading an operator's folder or a kernel's file: its host side, its keys, and its build."""

import re
import shutil
import struct
from pathlib import Path

import attrs
import numpy as np
import pytest

import tilecore as tc
from tests.support import needs_compiler
from tilecore.emulator import source
from tilecore.emulator.codes import VENDOR_DTYPES
from tilecore.emulator.compiler import INCLUDE
from tilecore.emulator.key import selected
from tilecore.emulator.launch import emulate
from tilecore.emulator.source import REQUIRED, Call, SourceCode
from tilecore.emulator.structs import layout_from
from tilecore.graph.primitive import Spec
from tilecore.kernel.launch import Launch, Tensor
from tilecore.values import limits
from tilecore.values.errors import InputError, NoTilingError, Unsupported
from tilecore.values.report import DeviceError

pytestmark = needs_compiler
HW = tc.hardware("ascend910b")
EXAMPLE = SourceCode(Path(__file__).parents[2] / "examples/source/scale_add")
PROBE = SourceCode(Path(__file__).parent / "operators/family/probe")
X = np.arange(8, dtype=np.float32)


def spec_of(array):
    return None if array is None else Spec(array.shape, array.dtype.name)


def call_of(inputs, outputs, **attributes):
    specs = [{name: spec_of(x) for name, x in side.items()} for side in (inputs, outputs)]
    return Call(*specs, attributes, inputs)


def run(code, call, hosted=None, hw=HW):
    """The outputs, the faults, and the binary."""
    hosted = hosted or source.hosted(code, hw, call)
    tensors = {
        name: Tensor(name, int(np.prod(spec.shape)), spec.dtype, role)
        for role, side in (("input", call.inputs), ("output", call.outputs))
        for name, spec in side.items()
        if spec
    }
    launch = Launch(None, hw, tensors, hosted.block_dim, tiling_key=hosted.tiling_key)
    binary = source.binary_of(code, hw, call, launch, hosted.data)
    outputs, journal = emulate(binary, {k: x for k, x in call.values.items() if x is not None})
    return outputs, journal.faults, binary


def line_with(path, text):
    (number,) = [n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line]
    return f"{path.name}:{number}"


def scale_add(size, dtype="float32", **attributes):
    x = (np.arange(size) % 13).astype(dtype)
    return call_of({"p": x, "q": x[::-1].copy()}, {"r": x}, **attributes)


def probe(size=None, seen=X, **attributes):
    inputs = {"a": X, "first": X, "second": X, "n": size}
    return call_of(inputs, {"b": X, "seen": seen}, **{"keepdims": True} | attributes)


@pytest.mark.parametrize(("size", "dtype", "key"), [(33, "float16", 0), (1000003, "float32", 1)])
def test_the_example_runs_with_its_own_tiling(size, dtype, key):
    source.prebuild(EXAMPLE, HW)
    call = scale_add(size, dtype, alpha=0.5)
    hosted = source.hosted(EXAMPLE, HW, call)
    record = source.record_of(EXAMPLE, HW, call, hosted).unpack(hosted.data)
    assert (hosted.tiling_key, record.total, record.alpha) == (key, size, 0.5)
    outputs, faults, _ = run(EXAMPLE, call)
    assert not faults
    assert np.array_equal(outputs["r"], 0.5 * call.values["p"] + call.values["q"])


def test_a_record_of_another_size_and_a_key_without_a_kernel_are_faults():
    call = scale_add(33, "float16")
    hosted = source.hosted(EXAMPLE, HW, call)
    for data in (hosted.data[:-4], hosted.data + bytes(8)):
        fault, *_ = run(EXAMPLE, call, attrs.evolve(hosted, data=data))[1]
        assert fault.rule == "record"
        assert f"ScaleAddTilingData takes 24 bytes, but the host gave {len(data)}" in fault.message
    with pytest.raises(DeviceError, match="key 2 selects no kernel: it has place 2 for COPIES"):
        run(EXAMPLE, call, attrs.evolve(hosted, tiling_key=2))


def test_calls_that_the_definition_lacks_are_refused():
    with pytest.raises(
        NoTilingError, match=r"no kernel for \(int32, int32, int32\) as \(x, b, y\)"
    ):
        source.hosted(EXAMPLE, HW, scale_add(8, "int32"))
    with pytest.raises(InputError, match=r"inputs \(x, b\), but the call has \(p\): b is required"):
        source.hosted(EXAMPLE, HW, call_of({"p": X}, {"r": X}))
    with pytest.raises(InputError, match="alpha is Float, not '2'"):
        source.hosted(EXAMPLE, HW, scale_add(8, alpha="2"))
    with pytest.raises(InputError, match="needs the attribute keep_dims"):
        source.hosted(PROBE, HW, probe(keepdims=None))
    with pytest.raises(InputError, match=r"axes is ListInt, not \(1.5,\)"):
        source.hosted(PROBE, HW, probe(axes=(1.5,)))


def test_the_definition():
    found = source.definition_of(PROBE, HW)
    x, listed, size = found.inputs
    assert x.dtypes == listed.dtypes == ("float32", "bfloat16", "DT_INT4", "float8_e4m3fn")
    assert (listed.kind, size.kind, size.dtypes) == ("dynamic", "optional", ("int64",) * 4)
    assert [each.is_value_dependent for each in found.inputs] == [False, False, True]
    assert [each.is_cleared for each in found.outputs] == [False, True]
    assert found.attrs == {"mode": '"plain"', "axes": (4, -2), "keep_dims": REQUIRED}


def test_a_record_by_macros_has_the_vendors_padding():
    call = probe(np.array([2**40]), axes=3, other=1)
    hosted = source.hosted(PROBE, HW, call)
    assert hosted.data == struct.pack("<H6xB7xq2iI4x", 2, 1, 2**40, 3, 0, 7)
    assert (hosted.block_dim, hosted.schedule_mode, hosted.workspace_bytes) == (3, 1, 196352)
    assert hosted.notes == (
        "Exp is defined for ascend910_93, and not for ascend910b",
        "Exp has no such attribute, so it does not see other=1",
    )
    record = source.record_of(PROBE, HW, call, hosted).unpack(hosted.data)
    assert (record.inner_flag, record.axes, record.letters) == (1, (3, 0), 7)
    assert source.hosted(PROBE, HW, probe(mode="small")).workspace_bytes == 64


def test_the_kernel_gets_what_the_host_gave():
    outputs, faults, binary = run(PROBE, probe())
    assert not faults
    assert outputs["seen"] == pytest.approx([1, -1, -2, 1, 2, 86, np.exp(2), 0])
    assert binary.aliases == {"b": "a"}
    assert np.array_equal(outputs["b"], X)
    hosted = attrs.evolve(source.hosted(PROBE, HW, probe()), tiling_key=6)
    (fault,) = run(PROBE, probe(), hosted)[1]
    assert fault.rule == "record"
    assert re.search(r"exp.cpp:\d+: .*no TILING_KEY_IS takes the tiling key 6", fault.message)


@pytest.mark.parametrize(
    ("mode", "marker", "what"),
    [
        ("divide", '"divide"', "divides by zero"),
        ("null", '"null"', "uses a null pointer"),
        ("crash", "IMPL_OP_OPTILING", "crashes"),
        ("exit", "IMPL_OP_OPTILING", "exits"),
        ("hang", "IMPL_OP_OPTILING", "does not end within the limit of 1 s"),
    ],
)
def test_a_host_that_fails_is_a_fault(mode, marker, what, monkeypatch):
    monkeypatch.setattr(limits, "HOST_SECONDS", 1)
    hosted = source.hosted(PROBE, HW, probe(mode=mode))
    (fault,) = hosted.faults
    assert (fault.rule, hosted.block_dim) == ("launch", 0)
    place = line_with(PROBE.path / "op_host/probe.cpp", marker)
    assert re.search(f"{place}: the tiling function .*{what}", fault.message)


def test_a_host_that_refuses_says_why():
    mode = 'refuse "%s" \\ 拒绝'
    with pytest.raises(NoTilingError) as caught:
        source.hosted(PROBE, HW, probe(mode=mode))
    place = line_with(PROBE.path / "op_host/probe.cpp", "told to")
    assert f"{place}: told to {mode}" in str(caught.value)


def test_rules_that_give_other_outputs_are_faults():
    (fault,) = source.hosted(PROBE, HW, probe(seen=X[:5])).faults
    assert fault.rule == "record"
    assert "gives seen the shape (8,), not (5,)" in fault.message
    spec = Spec((8,), "bfloat16")
    call = Call({"a": spec, "first": spec}, {"b": spec, "seen": spec}, {"keep_dims": False})
    (fault,) = source.hosted(PROBE, HW, call).faults
    assert "gives seen the dtype float32, not bfloat16" in fault.message


def test_each_chip_builds_its_own_files():
    with pytest.raises(Unsupported, match=r"probe_arch35.cpp:1: .* lacks the header atvoss/"):
        source.definition_of(PROBE, tc.hardware("ascend950"))
    with pytest.raises(Unsupported, match="npu_arch 2002"):
        source.definition_of(PROBE, tc.hardware("ascend310p3"))


def test_host_files_that_clash_are_built_apart_and_changes_are_seen(tmp_path):
    code = SourceCode(Path(shutil.copytree(EXAMPLE.path, tmp_path / "a $b 'c'")))
    shapes, tiling = (code.path / f"op_host/scale_add_{x}.cpp" for x in ("infershape", "tiling"))
    for path in (shapes, tiling):
        path.write_bytes(b"\xef\xbb\xbfstatic int twice; // \xb7\xd6\r\n" + path.read_bytes())
    assert source.hosted(code, HW, scale_add(33)).block_dim == 1
    shapes.write_text(shapes.read_text(errors="replace").replace("SUCCESS", "FAILED"))
    with pytest.raises(NoTilingError, match="the shape rule of ScaleAdd refuses"):
        source.hosted(code, HW, scale_add(33))


def test_tiling_and_headers_come_from_a_dependency(tmp_path):
    first, second = (Path(shutil.copytree(EXAMPLE.path, tmp_path / x)) for x in ("first", "second"))
    (second / "op_host/scale_add_tiling.cpp").unlink()
    (second / "op_host/scale_add_infershape.cpp").write_text('#include "firsts.h"\n')
    (first / "op_host/firsts.h").touch()
    (second / "CMakeLists.txt").write_text("add_modules_sources(OPTYPE x DEPENDENCIES first)\n")
    assert source.hosted(SourceCode(second), HW, scale_add(1000)).block_dim == 8


def test_paths_and_defines_that_make_no_sense(tmp_path):
    for code, message in (
        (SourceCode(tmp_path / "none"), "does not exist"),
        (SourceCode(tmp_path), "has no op_host folder"),
        (attrs.evolve(EXAMPLE, includes=(tmp_path / "none",)), "include folder"),
        (attrs.evolve(EXAMPLE, defines=("A=1\n#error",)), "NAME=VALUE on one line"),
        (attrs.evolve(EXAMPLE, defines=("TILECORE_OPERATOR=ScaleAd",)), "'ScaleAdd'"),
    ):
        with pytest.raises(InputError, match=message):
            source.definition_of(code, HW)


DIRECT = """#include "acl/acl.h"
#include "kernel_operator.h"
struct Step { uint16_t first; float step; };
template <int EACH>
__global__ __vector__ void fill(__gm__ float* y, Step given) {
    AscendC::GlobalTensor<float> out;
    out.SetGlobalBuffer(y + AscendC::GetBlockIdx() * EACH);
    for (int at = 0; at < EACH; ++at) out.SetValue(at, given.first + given.step * at + SHIFT);
}
int main() {
    constexpr int EACH = 16;
    uint32_t blocks = 2;
    float* y;
    aclrtMalloc((void**)&y, blocks * EACH * sizeof(float), ACL_MEM_MALLOC_HUGE_FIRST);
    fill<EACH><<<blocks, nullptr, nullptr>>>(y, {3, 0.5f});
}
"""


def test_a_direct_launch_gives_its_blocks_and_values(tmp_path):
    (tmp_path / "fill.asc").write_bytes(f"// 向量\n{DIRECT}".replace("\n", "\r").encode("gbk"))
    code = SourceCode(tmp_path / "fill.asc", defines=("SHIFT=(1 + 1)",))
    call = call_of({}, {"y": np.zeros(32, "float32")})
    hosted = source.hosted(code, HW, call)
    record = source.record_of(code, HW, call, hosted).unpack(hosted.data)
    assert (hosted.block_dim, hosted.notes, record.first, record.step) == (2, (), 3, 0.5)
    outputs, faults, _ = run(code, call, attrs.evolve(hosted, data=struct.pack("<H2xf", 1, 2)))
    assert not faults
    assert np.array_equal(outputs["y"], np.tile(3 + 2 * np.arange(16), 2))
    (note,) = source.hosted(code, HW, call_of({}, {"y": X})).notes
    assert note == "main gives the kernel 128 bytes for y, but the call has 32"


def test_a_kernel_file_takes_its_record_from_the_caller():
    code = SourceCode(EXAMPLE.path / "op_kernel/scale_add.cpp")
    call = scale_add(33, "float16")
    assert source.hosted(code, HW, call).block_dim == 0
    hosted = source.Hosted(1, data=struct.pack("<2qIf", 33, 64, 16, 3))
    outputs, _, _ = run(code, call, hosted)
    assert np.array_equal(outputs["r"], 3 * call.values["p"] + call.values["q"])


POINTERS = """#include "kernel_operator.h"
using namespace AscendC;
using Tile = const LocalTensor<float>&;
template <void (*OP)(Tile, Tile, Tile, const int32_t&)> void twice(Tile t) { OP(t, t, t, 8); }
__global__ void k(GM_ADDR x, GM_ADDR y) {
    LocalTensor<float> tile(TPosition::VECCALC, 0, 8);
    DataCopy(tile, GlobalTensor<float>{(float*)x}, 8);
    twice<Add>(tile), twice<Mul<float>>(tile);
    DataCopy(GlobalTensor<float>{(float*)y}, tile, 8);
}
"""


def test_a_call_can_be_passed_as_a_function(tmp_path):
    (tmp_path / "k.cpp").write_text(POINTERS)
    call = call_of({"x": X}, {"y": X})
    outputs, _, _ = run(SourceCode(tmp_path / "k.cpp"), call, source.Hosted(1))
    assert np.array_equal(outputs["y"], 4 * X * X)


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("MicroAPI::RegTensor<float> r;", Unsupported, r"MicroAPI::RegTensor \(register kernels\)"),
        ("Frobnicate(y);", Unsupported, "k.cpp:5: the emulator lacks Frobnicate"),
        ("TPipe().Wobble();", Unsupported, "lacks AscendC::TPipe::Wobble"),
        ("CopyTiles();", InputError, "does not build:\n.*k.cpp:5: error: .*CopyTiles"),
        ("int n = lenght;", InputError, "k.cpp:5: error: .*lenght"),
        ('#include "mine.h"', InputError, "k.cpp:5: error: .*mine.h"),
    ],
)
def test_what_the_emulator_lacks_is_told_from_a_mistake(line, error, message, tmp_path):
    start = '#include "kernel_operator.h"\nusing namespace AscendC;\nvoid CopyTile() {}\n'
    (tmp_path / "k.cpp").write_text(f"{start}__global__ void k(GM_ADDR y) {{\n{line}\n}}\n")
    with pytest.raises(error, match=message):
        run(SourceCode(tmp_path / "k.cpp"), call_of({}, {"y": X}), source.Hosted(1))


KEY = """ASCENDC_TPL_ARGS_DECL(Op, ASCENDC_TPL_DATATYPE_DECL(T, 0, 27, ASCENDC_TPL_INPUT(0)),
    ASCENDC_TPL_UINT_DECL(N, 4, 2, 1, 2, 4, 9U), ASCENDC_TPL_BOOL_DECL(B, 0, 1),);
ASCENDC_TPL_SEL(
    ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_DATATYPE_SEL(T, ASCENDC_TPL_INPUT(0)),
        ASCENDC_TPL_UINT_SEL(N, 1, 9), ASCENDC_TPL_BOOL_SEL(B, 1), ASCENDC_TPL_KERNEL_TYPE_SEL(4),
        ASCENDC_TPL_TILING_STRUCT_SEL(ns::Wide)),
    ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_DATATYPE_SEL(T, 0), ASCENDC_TPL_UINT_SEL(N, 0, 1, 2, 3),
        ASCENDC_TPL_BOOL_SEL(B, 0, 1)));"""


def test_a_key_holds_places_and_must_be_listed():
    tensors = {"ASCENDC_TPL_INPUT(0)": {"DATATYPE": 27}}
    wide = selected(KEY, 27 | 3 << 8 | 1 << 12, tensors)
    assert attrs.astuple(wide) == ((27, 9, 1), "MIX_AIV_1_0", "ns::Wide")
    assert selected(KEY, 1 << 8, tensors).values == (0, 3, 0)
    for key, why in (
        (2 << 8, "not list T=0, N=4, B=0"),
        (1 << 13, "more bits"),
        (2**64 - 1, "lacks"),
    ):
        with pytest.raises(DeviceError, match=why):
            selected(KEY, key, tensors)


def test_plain_structs_are_read_for_display():
    text = """constexpr int N = 2; struct In { int64_t a = 0; bool in{false}; };
    struct Out { uint8_t b, c[N * 2U] = {0}; In part; float d; }; struct Odd { int f() {} };"""
    layout = layout_from("ns::Out", {}, text)
    offsets = {each.name: each.offset for each in layout.fields if "padding" not in each.name}
    assert (offsets, layout.size) == ({"b": 0, "c": 1, "part_a": 8, "part_in": 16, "d": 24}, 32)
    assert layout_from("Odd", {}, text) is None


def test_host_and_kernel_agree_on_dtypes_and_scratch():
    types, sizes, calls = (
        (INCLUDE / f"tilecore/{x}.h").read_text()
        for x in ("host/types", "host/scratch", "library_maps")
    )
    assert tuple(re.findall(r"X\((\w+), ", types.partition("TILECORE_FORMATS")[0])) == VENDOR_DTYPES
    hosts = set(re.findall(r"SCRATCH\((\w+), (\d+), (\d+)\)", sizes))
    kernels = set(re.findall(r"^UNARY\((\w+), .*?, (\d+), (\d+)(?:\)$|, InPlace)", calls, re.M))
    assert len(kernels) > 20
    assert kernels <= hosts
