"""A tiling's estimated time, and its timeline."""

from tilecore.cost.estimate import Estimate, estimate_of, in_sequence
from tilecore.cost.model import Model, require_clock
from tilecore.cost.roofline import bound_us
from tilecore.cost.timeline import Timeline, timeline_of
from tilecore.engine.execution import sound_log
from tilecore.engine.pipeline import Pipeline
from tilecore.engine.pipeline_runs import faults_of_part, require_placed
from tilecore.engine.tiling import Tiling, problem_of, tensors_of
from tilecore.graph.accesses.touched import elements_read
from tilecore.values.errors import InputError


def model_of(tiling: Tiling, in_model: bool = False) -> Model:
    """Raises DeviceError if the tiling breaks a rule: such a kernel has no time."""
    require_clock(tiling.hw)
    return Model(sound_log(tiling), in_model)


def estimate(tiling: Tiling, in_model: bool = False) -> Estimate:
    if isinstance(tiling, Pipeline):
        require_placed(tiling)
        estimates = []
        for index, part in enumerate(tiling.parts):
            with faults_of_part(index):
                estimates.append(estimate(part, in_model))
        return in_sequence(estimates, bound_of(tiling, in_model))
    return estimate_from(model_of(tiling, in_model), tiling)


def estimate_from(model: Model, tiling: Tiling) -> Estimate:
    return estimate_of(model, bound_of(tiling, model.in_model))


def bound_of(tiling: Tiling, in_model: bool) -> float:
    """A pipeline's is that of the function: what passes between its parts might be avoided."""
    problem = problem_of(tiling)
    if problem.signature.form.obstacle:
        graph, shapes = problem.traced, problem.traced_shapes
    else:
        graph, shapes = problem.graph, problem.graph.shapes(problem.shapes.inputs)
    read = elements_read(graph, problem.shapes)
    bound = bound_us(graph, shapes, tensors_of(problem).values(), read, tiling.hw, in_model)
    # Views may pick from a value or repeat it, so that the graph as written overstates the work.
    if isinstance(tiling, Pipeline):
        return min(bound, sum(bound_of(part, in_model) for part in tiling.parts))
    return bound


def timeline(tiling: Tiling, core: int = 0, max_steps: int = 2000) -> Timeline:
    """The first `max_steps` steps of one core. `Estimate.busiest_core` is the one to look at."""
    model = model_of(tiling)
    cores = min(tiling.block_dim, model.log.launch.cores)
    if not 0 <= core < cores:
        raise InputError(f"the tiling uses cores 0 to {cores - 1}, not {core}")
    return timeline_of(model, core, max(0, max_steps))
