"""CANN's platform `.ini` files, read as profiles."""

import configparser
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tilecore.values.dtypes import dtype_name
from tilecore.values.errors import HardwareError, InputError
from tilecore.values.files import read_text
from tilecore.values.hardware import Hardware
from tilecore.values.profiles import build_profile

Sections = dict[str, dict[str, str]]

# Sections are never flattened: [VectorCoreSpec] reuses these names with other values.
_KEYS = {
    "npu_arch": ("version", "npuarch"),
    "l2_bytes": ("socinfo", "l2_size"),
    "clock_mhz": ("aicorespec", "cube_freq"),
    "ub_bytes": ("aicorespec", "ub_size"),
    "l1_bytes": ("aicorespec", "l1_size"),
    "l0a_bytes": ("aicorespec", "l0_a_size"),
    "l0b_bytes": ("aicorespec", "l0_b_size"),
    "l0c_bytes": ("aicorespec", "l0_c_size"),
    "bias_bytes": ("aicorespec", "bt_size"),
    "block_bytes": ("aicorespec", "ubblock_size"),
}


def read_platform(
    path: Path, known: Sequence[Hardware], by_name: Mapping[str, Hardware]
) -> Hardware:
    """The file's figures, laid over the known chip of its family for what the file omits."""
    sections = _sections(path)
    version, soc = sections.get("version", {}), sections.get("socinfo", {})
    table: dict[str, Any] = {"name": version.get("soc_version", path.stem)}
    for key, (section, name) in _KEYS.items():
        if text := sections.get(section, {}).get(name):
            table[key] = _number(text)
    cubes = _number(soc.get("cube_core_cnt") or soc.get("ai_core_cnt") or "")
    if cubes == "" or "ub_bytes" not in table:
        raise HardwareError(
            f"{path} is not a CANN platform file: it needs ai_core_cnt in [SoCInfo] "
            "and ub_size in [AICoreSpec]"
        )
    vectors = _number(soc.get("vector_core_cnt", "0"))
    if isinstance(cubes, int) and isinstance(vectors, int) and "cube_core_cnt" not in soc:
        vectors = cubes  # fused cores run the vector code themselves
    table |= {"cube_cores": cubes, "vector_cores": vectors or cubes}
    base = _family(table, version.get("short_soc_version", ""), known)
    table["base"] = base and base.name
    model = by_name.get(table["name"].lower())
    if base and model and model.base == base.name:
        base = model  # a further model of the family, with a bandwidth of its own
    table["cube"] = _cube_steps(sections, base)
    if base and soc.get("support_bf16") == "1" and "bfloat16" not in base.dtypes:
        table["dtypes"] = [*base.dtypes, "bfloat16"]
    return build_profile(table, base, str(path))


def _sections(path: Path) -> Sections:
    parser = configparser.ConfigParser(
        interpolation=None, strict=False, allow_no_value=True, inline_comment_prefixes=("#", ";")
    )
    # Indented lines would otherwise continue the value above them.
    lines = [line.strip() for line in read_text(path, HardwareError).split("\n")]
    try:
        parser.read_file(["[title]", *lines], str(path))
    except configparser.Error as error:
        raise HardwareError(f"{path} is not a valid .ini file: {error}") from error
    return {
        name.strip().lower(): {
            key: bare for key, value in parser[name].items() if (bare := (value or "").strip("\"'"))
        }
        for name in parser.sections()
    }


def _number(text: str) -> int | str:
    """Text that is no number is passed on, so that it is reported with the other faults."""
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else text


def _family(table: dict[str, Any], short_name: str, known: Sequence[Hardware]) -> Hardware | None:
    """The same model, else one with the same short name, else with the same architecture."""
    arch = table.get("npu_arch")
    kin = [hw for hw in known if arch in (None, hw.npu_arch)]
    same_model = [hw for hw in kin if hw.name == table["name"].lower()]
    same_family = [hw for hw in kin if short_name.lower() in hw.short_names]
    return next(iter(same_model + same_family + (kin if arch else [])), None)


def _cube_steps(sections: Sections, base: Hardware | None) -> dict[str, list[int | str]]:
    spec = sections.get("aicorespec", {})
    default = [_number(spec.get(f"cube_{side}_size", "16")) for side in "mkn"]
    half_floats = [name for name in ("float16", "bfloat16") if base and name in base.cube]
    steps = dict.fromkeys(half_floats or ["float16"], default)
    for key, text in sections.get("dtypemkn", {}).items():
        try:
            dtype = dtype_name(key)
        except InputError:
            continue  # "Default", and the sub-byte types that tilecore does not model
        if base is None or dtype in base.cube:
            steps[dtype] = [_number(part.strip()) for part in text.split(",")]
    return steps
