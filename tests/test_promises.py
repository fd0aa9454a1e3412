"""Programs keep working, and files keep opening. Never edit a file in `data/format1`: add one."""

import json
import re
import tomllib

import pytest

import tilecore as tc
from tests import stored_operators
from tests.support import ROOT, assert_right, within
from tests.surface import MODULES, STORED, TILINGS, opened, pinned, surface


def lacking(have, want):
    missing = {name: words - have.get(name, set()) for name, words in want.items()}
    return {name: words for name, words in missing.items() if words or name not in have}


def test_the_public_surface_is_as_pinned():
    now, promised = surface(), pinned()
    assert not lacking(now, promised), "these were promised, and programs may use them"
    assert not lacking(promised, now), "these are new: pin them, as tests/surface.py says"


def test_every_public_name_is_in_the_manual():
    manual = " ".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    names = {name for module in MODULES for name in pinned()[module]}
    assert not names - set(re.findall(r"\w+", manual))


@pytest.mark.parametrize("stored", STORED, ids=lambda stored: stored["strategy"])
def test_a_stored_tiling_opens_whole_and_is_still_right(stored):
    tiling = opened(stored)
    assert within(stored, tiling.to_dict())
    assert_right(tiling)


def test_a_stored_pipeline_opens_whole_and_is_still_right():
    stored = json.loads(TILINGS.with_name("pipeline.json").read_text())
    tiling = opened(stored)
    found = tiling.to_dict()
    assert all(map(within, stored.pop("parts"), found["parts"])) and within(stored, found)
    assert tc.check(tiling).ok


def test_every_strategy_has_a_stored_tiling():
    strategies = {name.split()[1] for name in pinned() if name.startswith("settings ")}
    assert {stored["strategy"] for stored in STORED} == strategies


@pytest.mark.parametrize("name", ["whole.toml", "whole-events.toml", "variant.toml"])
def test_a_stored_profile_opens_whole(name, cli):
    path = TILINGS.with_name(name)
    assert within(tomllib.loads(path.read_text()), cli("hw show --json", path).lines[0])


def test_a_stored_project_config_still_applies():
    engine = tc.Engine(config_file=TILINGS.with_name("project.toml"))
    add = engine.tile("add", [(10**6,)] * 2)
    assert (add.strategy, add.config["max_cores"]) == ("broadcast.single_split", 7)
    shapes = [(1024, 4096), (4096, 4096)]
    matmul = engine.tile("matmul", shapes, "float16", "ascend910b", {"transpose_b": True})
    assert (matmul.config["bm"], matmul.config["bn"]) == (64, 256)


def test_a_stored_config_for_one_part_still_applies():
    engine = tc.Engine([stored_operators], config_file=TILINGS.with_name("project-parts.toml"))
    first, second = engine.tile("refolded", [(600, 400)]).parts
    assert first.block_dim > 3 == second.config["max_cores"]
