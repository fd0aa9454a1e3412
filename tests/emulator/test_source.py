"""A user's operator folder, end to end: the example, and a planted fault of each rule."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import tilecore as tc
from tests.support import ROOT, needs_compiler, rules
from tilecore.values import limits

pytestmark = needs_compiler
EXAMPLE = ROOT / "examples" / "source" / "scale_add"
KERNEL, HOST = "op_kernel/scale_add.h", "op_host/scale_add_tiling.cpp"
PLUGIN = "import tilecore as tc\nscale_add = tc.operator(name='scale_add')(lambda x, b: 2 * x + b)"
# One build holds them all: alpha chooses the fault. Each is (rule, right text, wrong text, words).
PLANTED = {
    "tail": (
        "bounds",
        "min(tiling.perCore, tiling.total - start)",
        "tiling.perCore",
        "past its end",
    ),
    "short": ("coverage", "offset < length", "offset + perTile <= length", "never written"),
    "full": ("capacity", "perTile * sizeof(T)", "70000", "xQueue 1 x 70016"),
    "shifted": ("alignment", "Muls(y, x, alpha, count)", "Muls(y, x[1], alpha, 1)", "'xQueue'"),
    "stale": ("undefined", "Muls(y, x, alpha, count)", "Muls(y, y, alpha, count)", "'yQueue'"),
    "sign": ("numeric", "Add(y, y, b, count)", "Sub(y, y, b, count)", "are wrong"),
    "shared": ("race", "(__gm__ T*)y + start", "(__gm__ T*)y + start / 2", "core 1"),
    "unqueued": (
        "sync",
        "yQueue.EnQue(y)",
        "DataCopyPad(yGm, y, OneRow(count)), yQueue.EnQue(y)",
        "V_MTE3",
    ),
    "stuck": ("sync", "yQueue.EnQue(y)", "true", "DeQue waits for ever"),
    "bytes": (
        "instruction",
        "Add(y, y, b, count)",
        "Add(as<int8_t>(y), as<int8_t>(y), as<int8_t>(b), count)",
        "int8",
    ),
    "rows": ("dma", "uint16_t(1)", "uint16_t(4096)", "4095"),
    "zero": ("launch", "GetBlockIdx() * tiling.perCore", "1 / (GetBlockIdx() - 1)", "by zero"),
    "crash": ("launch", "PipeBarrier<PIPE_V>()", "void(*(volatile int*)8 = 0)", "crashes"),
    "spin": ("launch", "offset += perTile", "offset += 0", "does not end"),
    "meeting": ("launch", "PipeBarrier<PIPE_V>()", "SyncAll()", "SyncAll needs"),
    "auto": ("sync", "PipeBarrier<PIPE_V>()", "void()", "auto-sync"),
    "block": (
        "bounds",
        "DataCopyPad(to, y, OneRow(count))",
        "DataCopy(to, y, (count + 7) / 8 * 8)",
        "",
    ),
}
ONLY_STRICT = ("auto", "block")


@tc.operator
def scale_add(x, b, *, alpha=2.0):
    return alpha * x + b


def tile(size=4099, source=EXAMPLE, op=scale_add, **options):
    return tc.tile(op, [(size,)] * 2, **{"hw": "ascend910b", "source": source} | options)


def edited(folder, file, *pairs):
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    text = (folder / file).read_text()
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    (folder / file).write_text(text)
    return folder


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    pairs = [
        ("return {1,", "return {uint16_t(1),"),
        ("using namespace AscendC;", "using namespace AscendC;\nstatic float chosen;\n"
         "template <typename U, typename V> auto as(V x) "
         "{ return x.template ReinterpretCast<U>(); }"),
        ("        int64_t start =", "        chosen = tiling.alpha;\n        int64_t start ="),
    ]  # fmt: skip
    for number, (_, right, wrong, _) in enumerate(PLANTED.values(), 10):
        pairs.append((right, f"(chosen == {number} ? ({wrong}) : ({right}))"))
    return edited(tmp_path_factory.mktemp("planted"), KERNEL, *pairs)


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_is_found_at_its_line(planted, name):
    rule, _, _, words = PLANTED[name]
    tiling = tile(source=planted, attrs={"alpha": 10 + list(PLANTED).index(name)})
    report = tc.check(tiling, strict=name in ONLY_STRICT)
    assert any(
        fault.rule == rule and words in fault.message and "scale_add.h:" in fault.message
        for fault in report.faults
    ), report
    if name in ONLY_STRICT:
        lenient = tc.check(tiling)
        assert lenient.ok and any(note.startswith(rule) for note in lenient.notes)
    else:
        assert tc.audit(tiling).ok == (rule == "numeric")


def test_without_its_faults_that_folder_passes(planted):
    assert tc.check(tile(source=planted), strict=True).ok


def test_the_tail_allowance_is_a_setting(planted):
    options = {"source": planted, "attrs": {"alpha": 10}}
    assert rules(tc.check(tile(**options))) == {"bounds"}
    assert tc.check(tile(**options, config={"tail_bytes": 512})).ok


@pytest.mark.parametrize(
    ("size", "hw"), [(1, "ascend910b"), (1_000_003, "ascend910b"), (33, "ascend950")]
)
def test_the_example_is_right(size, hw):
    tiling = tile(size, hw=hw, attrs={"alpha": 0.5})
    assert (tiling.strategy, tiling.data.total, len(tiling.pack())) == ("source", size, 24)
    assert [each.name for each in tiling.buffers] == ["xQueue", "bQueue", "yQueue"]
    assert tc.check(tiling, strict=True).ok
    x, b = np.random.default_rng(0).random((2, size), np.float32)
    for _ in range(2):  # the second has no audit
        assert np.array_equal(tc.run(tiling, x, b)[0], 0.5 * x + b)
    found = tc.estimate(tiling)
    assert found.read_bytes == 8 * size and found.bound_us <= found.time_us < 3 * found.bound_us


def test_it_is_stored_and_takes_another_record():
    tiling = tile()
    stored = tiling.to_dict()
    assert stored["source"].keys() >= {"path", "include", "define"}
    assert tc.Tiling.from_dict(stored, tc.Engine([scale_add])) == tiling
    assert pickle.loads(pickle.dumps(tiling)) == tiling
    assert rules(tc.audit(tiling.with_data(tiling.pack(), block_dim=2))) == {"coverage"}
    assert rules(tc.audit(tiling.with_data(tiling.pack(), tiling_key=3))) == {"record"}
    assert "record" in rules(tc.audit(tiling.with_data(tiling.pack()[:16])))


def test_a_function_that_cannot_be_traced_is_judged_by_the_vendors_thresholds():
    def off_by(error):
        return tc.operator(name="f")(
            lambda x, b: (2 * np.array(x.tolist()) + np.array(b)) * (1 + error)
        )

    report = tc.check(tile(op=off_by(1e-5)))
    assert report.ok and "cannot be traced" in report.notes[-1]
    assert "mean relative error" in tc.check(tile(op=off_by(5e-4))).faults[0].message
    assert "are wrong" in tc.check(tile(op=off_by(5e-3))).faults[0].message


def test_an_attribute_that_the_function_lacks_goes_to_the_host():
    tiling = tile(op=tc.operator(name="f")(lambda x, b: 3 * x + b), attrs={"alpha": 3.0})
    assert tiling.data.alpha == 3 and tc.check(tiling).ok


def test_a_golden_replaces_a_built_in_and_gets_the_definitions_attributes(cli):
    Path("golden.py").write_text(
        "__golden__ = {'kernel': {'add': 'add_golden'}}\n"
        "def add_golden(x, b, **kwargs):\n"
        "    return (kwargs['alpha'] * x + b).astype(kwargs['output_dtypes'][0])\n"
    )
    line = f"check add --shape 33 --shape 33 --hw ascend910b --source {EXAMPLE}"
    assert cli(line).status == 1
    assert cli(f"{line} --golden golden.py").status == 0
    assert cli(f"{line} --golden golden.py --attr alpha=3.5").status == 0
    assert cli(f"{line} --golden {EXAMPLE / KERNEL}").status == 2


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("tile", "perCore"),
        ("audit --strict", "ok:"),
        ("check --trace --steps 0:9", "xQueue<128 float32>"),
        ("estimate", "roofline"),
        ("hazards --strict", "MTE2_V"),
        ("explain --out a.md --trace a.json", "tilecore's own"),
        ("sweep --dtype float32 --budget 4", "nothing found"),
    ],
)
def test_every_command_takes_a_source(cli, command, words):
    Path("ops.py").write_text(PLUGIN)
    options = f"--shape 4099 --shape 4099 --hw ascend910b --plugin ops.py --source {EXAMPLE}"
    done = cli(f"{command} scale_add {options}")
    assert done.status == 0 and words in done.out, done


def test_a_sweep_shrinks_a_failing_shape(planted):
    from tilecore.sweep import sweep

    call = {"dtype": "float32", "hw": "ascend910b", "attrs": {"alpha": 10}, "source": planted}
    (finding,) = sweep(scale_add, [(4096,)] * 2, **call).findings
    assert finding.trial.inputs == ((1,), (1,)) and finding.failures[0].rule == "bounds"


def test_a_slow_kernel_whose_cores_finish_is_not_stuck(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "KERNEL_SECONDS", 1)
    wait = "while (clock() < 1.2 * CLOCKS_PER_SEC * (GetBlockIdx() + 1) / GetBlockNum()) {}"
    slow = "op.Process();", f"using namespace AscendC; {wait} op.Process();"
    clock = "template <int", "#include <time.h>\ntemplate <int"
    tiling = tile(source=edited(tmp_path / "slow", "op_kernel/scale_add.cpp", slow, clock))
    assert tiling.block_dim > 1 and tc.audit(tiling).ok


def test_a_sweep_keeps_to_the_ranks_of_an_operator():
    from tilecore.sweep.hunt import trials_for

    for source, accepted in ((None, [True, True]), (EXAMPLE, [True, False])):
        space, trials = trials_for(
            tc.Engine(), scale_add, [(64,)] * 2, hw="ascend910b", source=source
        )
        shaped = [space.reshaped(trials.start, {0: x, 1: x}) for x in ((2,) * 8, (2,) * 9)]
        assert [*map(space.accepts, shaped)] == accepted


def test_a_host_that_fails_is_a_fault_and_the_other_cases_go_on(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "HOST_SECONDS", 1)
    slips = "cores += 1 / (total - 7) * 0; for (volatile bool is = total == 9; is;) {}\n"
    folder = edited(tmp_path / "op", HOST, ("    int64_t perCore =", slips + "int64_t perCore ="))
    Path("ops.py").write_text(PLUGIN)
    shapes = ([[7], [7]], [[9], [9]], [[3], [4]], [[2, 3], [3]], [[33], [33]])
    Path("a.jsonl").write_text("\n".join(json.dumps({"inputs": each}) for each in shapes))
    options = f"scale_add --plugin ops.py --hw ascend910b --source {folder}"
    zero, hang, senseless, refused, right = cli(f"check {options} --cases a.jsonl --json").lines
    assert "scale_add_tiling.cpp:" in zero["faults"][0]["message"] and not hang["ok"]
    assert (senseless["error"]["kind"], refused["error"]["kind"]) == ("input", "no_tiling")
    assert "the same shape" in refused["error"]["message"] and right["ok"]
    assert cli(f"tile {options} --shape 7 --shape 7").status == 1


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        ("MicroAPI::RegTensor<T> r;", "unsupported", "MicroAPI"),
        ("int x = ;", "input", "scale_add.h:"),
    ],
)
def test_what_does_not_build_is_an_error(cli, tmp_path, text, kind, words):
    folder = edited(tmp_path / "op", KERNEL, ("PipeBarrier<PIPE_V>();", text))
    done = cli(f"check add --shape 8 --shape 8 --hw ascend910b --json --source {folder}")
    (error,) = done.lines[0].values()
    assert (done.status, error["kind"]) == (2, kind) and words in error["message"]


def test_no_compiler_is_a_clear_error(cli, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLE, tmp_path / "op")
    monkeypatch.setenv("CXX", "no-such-compiler")
    done = cli("check add --shape 8 --shape 8 --hw ascend910b --source op")
    assert done.status == 2 and "no C++ compiler" in done.err
