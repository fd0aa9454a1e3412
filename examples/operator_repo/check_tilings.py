"""Runs every case on the simulated device, with an engine that is this repo's alone."""

import json
import sys
from pathlib import Path

import ops

import tilecore as tc

HERE = Path(__file__).parent


def main() -> int:
    engine = tc.Engine([ops], config_file=HERE / "tilecore.toml", installed=False)
    board = engine.hardware(HERE / "board.toml")
    failed = False
    for line in (HERE / "cases.jsonl").read_text().splitlines():
        case = json.loads(line)
        name = case.pop("id")
        tiling = engine.tile(**case, hw=board)
        report = engine.check(tiling)
        print(f"{name}: {tiling.strategy} on {tiling.block_dim} cores: {report.faults or 'ok'}")
        failed |= not report.ok
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
