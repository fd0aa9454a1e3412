"""The tables of the vendor's tools: TTK's layouts, profiles, and their signatures."""

# ruff: noqa: E501

import csv
import re
from pathlib import Path

import numpy as np
import pytest

import tilecore as tc

KERNEL = "testcase_name op_name input_shapes input_dtypes attributes output_shapes output_dtypes"
API = "testcase_name api_name tensor_view_shapes tensor_dtypes attributes output_tensor_indexes"
PROFILE = (
    "Name|Type|Duration(us)|Block Num|Input Shapes|Input Data Types|Output Shapes|Output Data Types"
)
X, IMAGE = (4, 8), (1, 2, 9, 7)
HALF, FLOAT = ("float16",), ("float32",)


def write(header, *rows, delimiter=","):
    titles = header.split("|" if "|" in header else None)
    with Path("cases.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([titles, *rows])


def served(cli, header, *row):
    write(header, ("a", *row))
    done = cli("tile --json --cases cases.csv")
    assert done.status == 0
    return done.lines[0]


def pool(ksize, strides, **more):
    return {"ksize": [1, 1, *ksize], "strides": [1, 1, *strides], "data_format": "NCHW", **more}


@pytest.mark.parametrize(
    ("name", "inputs", "given", "output", "op", "ours"),
    [
        ("mat_mul_v3", (X, (8, 5), None, None), {"#enable_pad": 1}, (4, 5), "matmul", {}),
        ("mat_mul_v3", (X, (5, 8)), {"transpose_x2": 1, "opImplMode": 32}, (4, 5), "matmul", {}),
        ("fused_mat_mul", (X, (8, 5)), {"fused_op_type": "relu"}, (4, 5), "matmul", {"activation": "relu"}),
        ("addcmul", (X, X, (8,), (1,)), {"value": 3}, X, "addcmul", {"value": 3}),
        ("add", (X, X), {"dynamic_shape": "[[-2], [1]]"}, X, "add", {}),
        ("rms_norm", (X, (8,)), {"epsilon": "1e-03"}, X, "rms_norm", {"epsilon": 1e-3}),
        ("rms_norm", (X, (8,)), {}, X, "rms_norm", {"epsilon": 1e-6}),
        ("layer_norm_v4", ((2, *X), (2,), None, X), {}, (2, *X), "layer_norm", {"axis": -2}),
        ("reduce_sum", (X, (1,)), {"axes": "[1]", "keep_dims": "True"}, (4, 1), "reduce_sum", {}),
        ("gelu", (X,), {}, X, "gelu", {"approximate": "tanh"}),
        ("gelu_v2", (X,), {}, X, "gelu", {"approximate": "none"}),
        ("expand", ((4, 1), (2,)), {"shape": [-1, 8]}, X, "broadcast_to", {}),
        ("max_pool_v3", (IMAGE,), pool((3, 3), (2, 2), padding_mode="CALCULATED", pads=[0, 2, 1, 1]),
         (1, 2, 5, 4), "max_pool2d", {"pads": [0, 1, 2, 1]}),
        ("max_pool_v3", (IMAGE,), pool((3, 3), (2, 2), global_pooling=True),
         (1, 2, 1, 1), "max_pool2d", {"kernel_shape": [9, 7]}),
        ("max_pool_v2", (IMAGE, (4,), (4,)), pool((2, 2), (2, 2), padding="VALID"),
         (1, 2, 4, 3), "max_pool2d", {}),
        ("avg_pool", (IMAGE,), pool((2, 4), (2, 3), padding="SAME", dynamic_shape=[[-2]]),
         (1, 2, 5, 3), "avg_pool2d", {"pads": [0, 1, 1, 2], "count_include_pad": False}),
    ],
)  # fmt: skip
def test_a_kernels_signature(cli, name, inputs, given, output, op, ours):
    line = served(cli, KERNEL, name, inputs, FLOAT, given, (output,), FLOAT)
    assert (line["op"], line["outputs"]) == (op, [list(output)]) and "note" not in line
    assert ours.items() <= line["attrs"].items()


@pytest.mark.parametrize(
    ("name", "tensors", "given", "written", "op", "inputs", "output"),
    [
        ("aclnnMatmul", (X, (8, 5), (4, 5)), {"cubeMathType": 0}, (2,), "matmul", (X, (8, 5)), (4, 5)),
        ("aclnnMm", (X, (8, 5), (4, 5)), {}, "", "matmul", (X, (8, 5)), (4, 5)),
        ("torch.matmul", (X, (8, 5)), {}, "", "matmul", (X, (8, 5)), (4, 5)),
        ("torch.nn.functional.linear", (X, (5, 8)), {}, "", "matmul", (X, (5, 8)), (4, 5)),
        ("torch.addmm", ((5,), X, (8, 5)), {"beta": 2.0}, "", "gemm", (X, (8, 5), (5,)), (4, 5)),
        ("aclnnInplaceAddmm", ((4, 5), X, (8, 5)), {}, (0,), "gemm", (X, (8, 5), (4, 5)), (4, 5)),
        ("torch.Tensor.add_", (X, (8,)), {"alpha": 1}, (0,), "add", (X, (8,)), X),
        ("aclnnAmax", (X, (4, 1)), {"dim": [1], "keepDim": True}, (-1,), "reduce_max", (X,), (4, 1)),
        ("torch.argmax", (X,), {}, "", "argmax", (X,), ()),
        ("torch_npu.npu_swiglu", (X,), {"dim": 0}, "", "swiglu", ((2, 8), (2, 8)), (2, 8)),
        ("torch.nn.functional.max_pool2d", (IMAGE,), {"kernel_size": 2}, "", "max_pool2d", (IMAGE,), (1, 2, 4, 3)),
        ("torch.ops.aten.convolution", (IMAGE, (3, 2, 3, 3), None, (1, 3, 5, 5)),
         {"stride": [2, 1], "padding": [1, 0], "transposed": False, "output_padding": [0, 0]},
         (3,), "conv2d", (IMAGE, (3, 2, 3, 3)), (1, 3, 5, 5)),
    ],
)  # fmt: skip
def test_an_apis_signature(cli, name, tensors, given, written, op, inputs, output):
    line = served(cli, API, name, tensors, HALF, given, written)
    assert (line["op"], line["outputs"]) == (op, [list(output)])
    assert line["inputs"] == [list(each) for each in inputs]


def test_the_older_kernel_layout(cli):
    header = "testcase_name op_name dyn_inputs stc_inputs stc_outputs dyn_input_dtypes "
    header += "stc_input_dtypes other_compilation_params other_runtime_params"
    row = ((-1,), (2,)), ((8,),), (X,), ("int8", "int32"), HALF, {}, {"shape": X}
    line = served(cli, header, "broadcast_to", *row)
    assert (line["inputs"], line["outputs"], line["dtype"]) == ([[8]], [[4, 8]], "float16")


def test_inputs_keep_the_vendors_meaning(cli):
    line = served(cli, KERNEL, "tanh_grad", ((8,), X), FLOAT, {}, (X,), FLOAT)
    assert line["inputs"] == [[4, 8], [8]]  # theirs is (y, dy), ours (dy, y)
    dtypes = ("bool", *FLOAT * 2)
    line = served(cli, KERNEL, "select", ((2,), (2, 2), (2, 2)), dtypes, {}, ((2, 2),), FLOAT)
    data = np.array([[True], [False]]), np.ones((2, 2), "f4"), np.zeros((2, 2), "f4")
    assert np.squeeze(tc.run(tc.Tiling.from_dict(line), *data)).tolist() == [[1, 1], [0, 0]]


def test_our_own_names_keep_our_meaning_in_a_users_table(cli):
    write("op shapes", ("gelu", "8"), ("tanh_grad", "8;4x8"))
    gelu, gradient = cli("tile --json --cases cases.csv").lines
    assert gelu["attrs"] == {"approximate": "none"} and gradient["inputs"] == [[8], [4, 8]]


@pytest.mark.parametrize(
    ("name", "inputs", "dtypes", "outputs", "output_dtypes", "words"),
    [
        ("add_rms_norm", (X, X, (8,)), HALF, (X, (4, 1), X), HALF, "not compute output 2"),
        ("add_rms_norm", (X, X, (8,)), HALF, (X,), HALF, "computes 2 outputs"),
        ("addcmul", (X, X, X, (1,)), HALF, (X,), HALF, "value, which takes its default"),
        ("arg_min", (X, ()), (*HALF, "int32"), ((4,),), ("int32",), "ours are int64"),
        ("exp", (X,), HALF, ((1, *X),), HALF, "axes of size 1"),
        ("mat_mul_v3", (X, (8, 5), (5,)), HALF * 2 + FLOAT, ((4, 5),), HALF, "bias is float32"),
    ],
)
def test_a_departure_from_the_row_is_said(cli, name, inputs, dtypes, outputs, output_dtypes, words):
    assert words in served(cli, KERNEL, name, inputs, dtypes, {}, outputs, output_dtypes)["note"]
    assert re.search(f"note: line 2: .*{words}", cli("tile --cases cases.csv").err)


@pytest.mark.parametrize(
    ("header", "row", "words"),
    [
        (KERNEL, ("exp", (X,), HALF, {}, ((8, 4),), HALF), "output is [8, 4]"),
        (KERNEL, ("exp", (X,), HALF, {}, (X,), FLOAT), "output is float32"),
        (KERNEL, ("exp", (X,), HALF, {}, "", FLOAT), "output is float32"),
        (KERNEL, ("add_rms_norm", (X, X, (8,)), HALF, {}, (X, (4, 1), (9,)), HALF), "is [9]"),
        (KERNEL, ("add_rms_norm", (X, X, X), HALF, {}, (X,), HALF), "last axis alone"),
        (KERNEL, ("reduce_sum", (X, (0,)), HALF, {"axes": []}, (X,), HALF), "only copies"),
        (KERNEL, ("fused_mat_mul", (X, (8, 8), None, X), HALF, {}, (X,), HALF), "no input x3"),
        (KERNEL, ("max_pool", (IMAGE,), HALF, {"data_format": "NHWC"}, "", ""), "NHWC"),
        (API, ("aclnnGather", (X, X, X), HALF, {"dim": 0}, (2,)), "index for each element"),
        (API, ("torch.div", (X, X), ("int32",), {}, ""), "rounding_mode"),
        (API, ("torch.sum", (X,), ("int32",), {}, ""), "output is int64"),
    ],
)
def test_another_meaning_is_skipped_with_its_reason(cli, header, row, words):
    error = served(cli, header, *row)["error"]
    assert error["kind"] == "unsupported" and words in error["message"]


def test_the_pytorch_profilers_table(cli):
    write(
        PROFILE,
        ("mm", "MatMulV2", "22.900", 4, '"12,64;32,64"', "DT_BF16;DT_BF16", '"12,32"', "DT_BF16"),
        ("act", "SwiGlu", "1.5", 4, '"12,32"', "FLOAT16", '"12,16"', "FLOAT16"),
        ("rows", "GatherV3", "2", 4, '"90,8;12;1"', "FLOAT;INT64;INT64", '"12,8"', "FLOAT"),
        ("copy", "Cast", "1", 1, '""', "INT32", '""', "INT64"),
        ("aicpu", "Add", "9", 0, *["N/A"] * 4),
    )
    done = cli("tile --json --cases cases.csv")
    *lines, unknown = done.lines
    assert [each["outputs"] for each in lines] == [[[12, 32]], [[12, 16]], [[12, 8]], [[]]]
    assert lines[0]["attrs"]["transpose_b"] and lines[0]["id"] == "mm"
    assert done.status == 0 and "does not record" in unknown["error"]["message"]
    assert cli("estimate --json --cases cases.csv").lines[0]["measured_us"] == 22.9
    write("Name|Type|Duration(us)", ("mm", "MatMulV2", "22.9"))
    assert "Level1" in cli("tile --cases cases.csv").err


@pytest.mark.parametrize(
    ("cells", "times"),
    [
        (["12,345", "3.5"], [12345, 3.5]),
        (["12,345", "3,5"], [12.345, 3.5]),
        (["12.345", "3,5"], [12345, 3.5]),
        (["12.345", "7"], [12.345, 7]),
        (["1,234.5", "1,234,567", "2 000.5 us", "1e3"], [1234.5, 1234567, 2000.5, 1000]),
        (["1.234,5", "0,125"], [1234.5, 0.125]),
        (["12,345", "7", "1,2,3"], [None, 7, None]),
    ],
)
def test_a_comma_in_a_time(cli, cells, times):
    write("op shapes time_us", *(("exp", 8, cell) for cell in cells))
    lines = cli("estimate --json --cases cases.csv").lines
    assert [line.get("measured_us") for line in lines] == times
    assert times[0] or "may be 12345 or 12.345" in lines[0]["error"]["message"]


def test_a_profile_that_a_spreadsheet_saved_again(cli):
    header = "Type|Start Time(us)|Duration(us)|Wait Time(us)|Input Shapes|Input Data Types"
    rows = [("Exp", "17938.295\t", "2,880", "0,14", '"8,3"', "FLOAT"), ("", "", "2,880")]
    write(header, *rows, delimiter=";")
    done = cli("estimate --json --cases cases.csv")
    assert done.status == 0 and done.lines[0]["measured_us"] == 2.88
    assert "row of totals" in done.lines[1]["error"]["message"]


def test_a_users_operator_wins_over_a_built_in_name(cli):
    Path("mine.py").write_text(
        "import tilecore as tc\n"
        "from tilecore.plugin import Alias, hookimpl\n"
        "swi_glu = tc.operator(name='swi_glu')(lambda x, *, dim=0: x * x)\n"
        "real_div = tc.operator(name='real_div')(lambda x: 1 / x)\n"
        "@hookimpl\n"
        "def tilecore_aliases():\n"
        "    return [Alias('real_div', ('Swish',))]\n"
    )
    names = ("swi_glu", "SwiGlu", "aclnnSwiGlu", "RealDiv", "swish", "swiglu")
    write("op shapes", *((name, "8") for name in names))
    done = cli("tile --json --cases cases.csv --plugin mine.py")
    assert [line["op"] for line in done.lines] == [*["swi_glu"] * 3, *["real_div"] * 2, "swiglu"]
    assert "warning" not in done.err


@pytest.mark.parametrize(
    ("verb", "column"), [("estimate", "estimated_us"), ("tune --budget 2", "best_estimate_us")]
)
def test_a_table_of_times_ends_with_its_total(cli, verb, column):
    write("op shapes time_us", ("exp", 8, 2.5), ("nope", 8, 1), ("exp", 9000, ""))
    rows = csv.DictReader(cli(f"{verb} --cases cases.csv --csv").out.splitlines())
    total = sum(float(row[column] or 0) for row in rows)
    last = cli(f"{verb} --cases cases.csv").out.splitlines()[-1]
    found = re.fullmatch(rf"total of 2 cases: .*{column} ([\d.]+).*", last)
    assert float(found[1]) == pytest.approx(total, rel=0.01)
    assert verb != "estimate" or last.endswith("measured_us 2.5 (of 1)")


def test_the_operators_furthest_above_their_estimates_come_first(cli):
    rows = [("exp", 8, 300), ("relu", 8, 500), ("exp", 9, 300), ("abs", 8, 0.001), ("neg", 8, "")]
    write("op shapes time_us", *rows)
    listed = cli("estimate --cases cases.csv").out.partition("gap_us\n")[2].partition("\n\n")[0]
    assert [line.split()[:3] for line in listed.splitlines()] == [
        ["exp", "2", "600"],
        ["relu", "1", "500"],
    ]


def test_a_profile_says_how_much_of_its_time_is_left_out(cli):
    exp = ("e", "Exp", 10, 1, "8", "FLOAT", "8", "FLOAT")
    unknown = [("h", "hcom_allReduce_", us, 0, "N/A", "N/A", "N/A", "N/A") for us in (50, 30)]
    write(PROFILE, exp, *unknown, ("n", "NonZero", 10, *exp[3:]), ("all", "", 100, *[""] * 5))
    done = cli("estimate --cases cases.csv")
    title, _, listed = done.out.partition(" of the measured time:\n")
    assert title.endswith("not in the total: 90 us, or 90%")
    rows = [line.split() for line in listed.splitlines()[1:3]]
    assert rows == [["hcom_allReduce_", "2", "80"], ["NonZero", "1", "10"]]
    assert done.err.count("name no chip, so they are compared with ascend950pr_9579") == 1
    assert "name no chip" not in cli("estimate --cases cases.csv --hw ascend910b").err


def test_the_rows_of_a_slow_file_are_aligned(cli, monkeypatch):
    monkeypatch.setattr("tilecore.cli.runner._PATIENCE", 0.0)
    write("op shapes", ("exp", 8), ("reduce_sum", "800x9000"))
    header, *rows = cli("tile --cases cases.csv").out.splitlines()
    assert [row.index("float32") for row in rows] == [header.index("dtype")] * 2
