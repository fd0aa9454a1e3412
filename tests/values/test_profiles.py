import re
from pathlib import Path

import pytest

import tilecore as tc

INI = """[version]
SoC_version=Ascend910B3
Short_SoC_version=Ascend910B

[SoCInfo]
ai_core_cnt=20
cube_core_cnt=20
vector_core_cnt=36
l2_size=201326592

[AICoreSpec]
cube_freq=1800
l0_a_size=65536
l0_b_size=65536
l0_c_size=131072
l1_size=524288
ub_size=131072
ubblock_size=32
"""


@pytest.mark.parametrize(
    ("name", "model", "vector_cores", "usable_ub_bytes"),
    [
        ("Ascend950", "ascend950pr_9579", 56, 253952),
        ("ascend950pr_9599", "ascend950pr_9599", 72, 253952),
        ("ascend910b", "ascend910b2", 48, 196352),
        ("ASCEND910B4", "ascend910b4", 40, 196352),
        ("ascend910_93", "ascend910_9382", 48, 196352),
        ("ascend910", "ascend910a", 32, 262144),
        ("ascend310p", "ascend310p3", 8, 262144),
        ("ascend310b", "ascend310b1", 1, 253952),
        ("Ascend910B2C", "ascend910b2c", 48, 196352),
        ("ascend910b4-1", "ascend910b4-1", 40, 196352),
        ("ascend910_9392", "ascend910_9392", 48, 196352),
        ("ascend950dt_9582", "ascend950dt_9582", 64, 253952),
    ],
)
def test_built_in_chips(name, model, vector_cores, usable_ub_bytes):
    hw = tc.hardware(name)
    assert (hw.name, hw.vector_cores, hw.usable_ub_bytes) == (model, vector_cores, usable_ub_bytes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
def test_a_users_profile_as_people_save_it(tmp_path, encoding):
    text = '# 板\r\nformat = 1\r\nBase = "ascend910b"\r\nUB_bytes = 65536\r\n[dma]\r\nmax_rows = 9'
    (tmp_path / "board.toml").write_bytes(text.encode(encoding))
    hw = tc.hardware(tmp_path / "board.toml", vector_cores=4)
    assert (hw.name, hw.ub_bytes, hw.vector_cores, hw.cube_cores) == ("board", 65536, 4, 24)
    assert (hw.dma.max_rows, hw.dma.byte_exact) == (9, True)


def test_a_platform_file_is_a_profile(tmp_path):
    (tmp_path / "chip.ini").write_text(INI)
    hw = tc.hardware(tmp_path / "chip.ini")
    assert (hw.name, hw.vector_cores, hw.usable_ub_bytes) == ("ascend910b3", 36, 131072 - 256)


def test_quotes_around_a_platform_files_values_change_nothing(tmp_path):
    (tmp_path / "plain.ini").write_text(INI)
    (tmp_path / "quoted.ini").write_text(re.sub("=(.*)", r'="\1"', INI))
    assert tc.hardware(tmp_path / "quoted.ini") == tc.hardware(tmp_path / "plain.ini")


def test_all_faults_are_reported_at_once():
    with pytest.raises(tc.TilecoreError) as refusal:
        tc.hardware("ascend950", vector_cores=0, ub_byte=5, block_bytes=48, l1_bytes="big")
    assert refusal.value.kind == "hardware"
    for words in ("4 faults", "vector_cores", "did you mean 'ub_bytes'", "power of two", "'big'"):
        assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('format = 2\nbase = "ascend950"', "format 2"),
        ('base = "chip.toml"', "circle"),
        ("ub_bytes = 1024", "vector_cores is missing"),
        ("ub_bytes = ", "not valid TOML"),
    ],
)
def test_faulty_files(tmp_path, text, words):
    (tmp_path / "chip.toml").write_text(text)
    with pytest.raises(tc.TilecoreError, match=words):
        tc.hardware(tmp_path / "chip.toml")


def test_a_dtype_that_the_chip_lacks_is_refused():
    with pytest.raises(tc.TilecoreError, match="ascend310p3 has no bfloat16") as refusal:
        tc.tile("exp", [(8,)], "bf16", "ascend310p")
    assert refusal.value.kind == "hardware"


def test_further_models_are_listed_but_read_only_when_named(cli):
    engine = tc.Engine()
    engine.tile("exp", [(8,)], hw="ascend950")
    assert all(isinstance(each, Path) for each in engine._registry.chips.by_name.models.values())
    listed = {each["name"]: each for each in cli("hw list --json").lines}
    assert listed["ascend910b4-1"]["l2_bytes"] == 168 * 2**20
    assert listed["ascend910_9392"]["clock_mhz"] == 1850


def test_a_plugin_may_still_take_the_name_of_a_further_model():
    engine = tc.Engine([tc.hardware("ascend910b", name="ascend910b2c", vector_cores=7)])
    assert not engine.plugin_errors and engine.hardware("ascend910b2c").vector_cores == 7


def test_settings_for_a_chip_reach_a_users_variant_but_no_other_model(tmp_path):
    text = '[[entry]]\nop = "exp"\nhw = "ascend910b"\nelementwise = { max_cores = 3 }'
    (tmp_path / "project.toml").write_text(text)
    engine = tc.Engine(config_file=tmp_path / "project.toml")
    own = {"base": "ascend910b", "name": "ascend910b4-1"}
    blocks = [engine.tile("exp", [(10**7,)], hw=hw).block_dim for hw in (own, "ascend910b4-1")]
    assert blocks == [3, 40]


def test_only_a_time_needs_the_clock(cli):
    text = INI.replace("cube_freq=1800\n", "").replace("Ascend910B", "Phone")
    Path("phone.ini").write_text(text)
    Path("phone.toml").write_text(cli("hw show phone.ini").out)
    for line in ("check exp --shape 99", "audit matmul --dtype fp16", "export exp --out out"):
        assert cli(line, "--hw", "phone.toml").status == 0, line
    assert "no clock_mhz" in cli("explain exp --hw phone.ini").out
    for line in ("estimate exp", "tune exp", "explain exp --trace t.json"):
        done = cli(line, "--hw", "phone.ini")
        assert done.status == 2 and "give clock_mhz" in done.err
    assert cli("estimate exp --hw phone.ini --hw-set clock_mhz=900").status == 0
