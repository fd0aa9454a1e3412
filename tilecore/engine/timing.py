"""A tiling's estimated time, and its timeline."""

from tilecore.cost.estimate import Estimate, estimate_of
from tilecore.cost.model import Model, require_clock
from tilecore.cost.roofline import bound_us
from tilecore.cost.timeline import Timeline, timeline_of
from tilecore.engine.execution import sound_log
from tilecore.engine.tiling import Tiling, origin_of
from tilecore.graph.accesses.touched import elements_read
from tilecore.values.errors import InputError


def model_of(tiling: Tiling) -> Model:
    """Raises DeviceError if the tiling breaks a rule: such a kernel has no time."""
    require_clock(tiling.hw)
    return Model(sound_log(tiling))


def estimate(tiling: Tiling) -> Estimate:
    model, problem = model_of(tiling), origin_of(tiling).problem
    shapes = problem.graph.shapes(problem.shapes.inputs)
    tensors = model.log.launch.tensors.values()
    read = elements_read(problem.graph, problem.shapes)
    return estimate_of(model, bound_us(problem.graph, shapes, tensors, read, tiling.hw))


def timeline(tiling: Tiling, core: int = 0, max_steps: int = 2000) -> Timeline:
    """The first `max_steps` steps of one core. `Estimate.busiest_core` is the one to look at."""
    model = model_of(tiling)
    cores = min(tiling.block_dim, model.log.launch.cores)
    if not 0 <= core < cores:
        raise InputError(f"the tiling uses cores 0 to {cores - 1}, not {core}")
    return timeline_of(model, core, max(0, max_steps))
