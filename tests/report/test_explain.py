import base64
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest

import tilecore as tc
from tilecore.engine.default import default_engine
from tilecore.report import ownership
from tilecore.report.study import Study

HOSTILE = '<script>document.title="x"</script> $a_$ [b](c) | ``` 名'
PLUGIN = f"""
import tilecore as tc

@tc.operator(name={HOSTILE!r}, example=[(300, 70), (70,)])
def scaled(输入, b):
    '''<img src=x onerror="document.title='x'">'''
    return 输入 * b + 1
"""
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture
def explain_hostile(cli):
    Path("hostile.py").write_text(PLUGIN)
    return lambda out: cli(f"explain --plugin hostile.py --out {out}", HOSTILE)


@pytest.mark.parametrize(
    "call",
    [
        "adam_apply_one_assign",
        "reduce_sum --shape 720000,8 --attr axes=0",
        "softmax --shape 1,151936",
        "matmul --shape 1,16384 --shape 16384,256 --dtype float16",
        "flash_attention --hw ascend910b --dtype float16",
        "relu --shape 0",
    ],
)
def test_the_document_of_any_strategy_has_every_section(cli, monkeypatch, call):
    monkeypatch.setattr("tilecore.report.writing.can_draw", lambda: False)
    done = cli(f"explain {call} --out design.md")
    text = Path("design.md").read_text()
    assert done.status == 0 and "report extra" in done.err and "estimate" in done.out
    assert len(re.findall("^## ", text, re.MULTILINE)) == 11
    (tiling,) = cli(f"tile {call} --json").lines
    assert all(f"| {field} |" in text for field in tiling["data"])
    used = sum(b["bytes"] * b["count"] for b in tiling["buffers"] if b["memory"] == "ub")
    assert not used or f"= {used} <= " in text


def test_the_page_stands_alone_and_keeps_users_text_as_text(explain_hostile):
    assert explain_hostile("design.html").status == 0
    page = Path("design.html").read_text()
    assert "<script" not in page and "<img src=x" not in page and "&lt;script&gt;" in page
    sources = re.findall(r'<img [^>]*src="([^"]*)"', page)
    assert len(sources) == 5 and all(each.startswith("data:") for each in sources)
    for source in sources:
        assert ElementTree.fromstring(base64.b64decode(source.partition(",")[2])).tag.endswith(
            "svg"
        )


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_a_browser_shows_the_names_and_decodes_every_picture(explain_hostile, tmp_path):
    explain_hostile("design.html")
    Path("probe.html").write_text(
        '<meta charset="utf-8"><iframe src="design.html" onload="const page = this.contentDocument;'
        "document.body.textContent = encodeURIComponent(JSON.stringify([page.title, "
        'page.scripts.length, [...page.images].map(image => image.naturalWidth > 0)]))"></iframe>'
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    quiet = "--disable-background-networking --disable-component-update"
    command = [BROWSER, *flags.split(), *quiet.split(), "--allow-file-access-from-files"]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path / 'profile'}"]
    page = (tmp_path / "probe.html").as_uri()
    shown = subprocess.run([*command, page], capture_output=True, text=True, timeout=120).stdout
    title, scripts, decoded = json.loads(unquote(re.search("<body>(.*)</body>", shown)[1]))
    assert title.startswith(HOSTILE) and scripts == 0 and decoded == [True] * 5


def test_markdown_links_its_pictures_and_escapes_names(explain_hostile):
    explain_hostile("'my design.md'")
    text = Path("my design.md").read_text()
    links = re.findall(r"\]\((.*?)\)", text)
    assert len(links) == 5 and all(Path(unquote(link)).exists() for link in links)
    assert "<script" not in text and "<img" not in text


def test_the_trace_ends_when_the_estimate_does(cli):
    call = "add --shape 2000,4096 --shape 4096 --hw-set vector_cores=4"
    cli(f"explain {call} --trace trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    steps = [event for event in events if event["ph"] == "X"]
    assert {event["pid"] for event in steps} == {0, 1, 2, 3}
    stored = sum(event["args"]["bytes"] for event in steps if event["name"] == "store out0")
    assert stored == 2000 * 4096 * 4
    (estimate,) = cli(f"estimate {call} --json").lines
    assert max(e["ts"] + e["dur"] for e in steps) == pytest.approx(estimate["time_us"], rel=0.03)


def test_chips_stand_side_by_side_even_if_one_cannot_serve(cli):
    done = cli(
        "explain exp --shape 99999 --dtype bf16 --hw ascend950 --hw ascend910b --hw ascend910"
    )
    assert done.status == 0 and re.search(r"block_dim +56 +48\n", done.out)
    assert "ascend910a has no bfloat16" in done.out


def test_a_faulty_tiling_is_explained_with_its_faults(cli):
    (stored,) = cli("tile add --shape 99,99 --shape 99 --json").lines
    stored["data"]["ub_split_idx"] = 9
    Path("t.json").write_text(json.dumps(stored))
    done = cli("explain --tiling t.json --out design.html")
    assert done.status == 1 and "FAILED" in Path("design.html").read_text()


@pytest.mark.parametrize("most_runs", [10**6, 500])
def test_each_pixel_has_the_colour_of_the_core_that_stores_it(monkeypatch, most_runs):
    monkeypatch.setattr(ownership, "_MOST_RUNS", most_runs)
    study = Study(default_engine(), tc.tile("matmul", [(400, 64), (64, 900)], "float16"))
    accesses = study.accesses("out0", "write")
    runs = ownership.runs_of(accesses, 400 * 900)
    cores, _ = runs.raster(400, 900, 900)
    assert (runs.limit == 400 * 900) == (most_runs > 500)
    for element in np.random.default_rng(0).integers(runs.limit, size=100):
        (owner,) = np.concatenate([access.touching(element) for access in accesses])
        assert cores.flat[element] == owner


def test_the_shapes_are_shown_after_each_normalising_step(cli, monkeypatch):
    monkeypatch.setattr("tilecore.report.writing.can_draw", lambda: False)
    cli("explain mul --shape 1,2048,7,7 --shape 2048,1,1 --out design.md")
    steps = ("1x2048x7x7, 1x2048x1x1", "2048x7x7, 2048x1x1", "2048x49, 2048x1")
    assert all(f"| {shapes} |" in Path("design.md").read_text() for shapes in steps)
