"""The stated limits. Input beyond one is refused before any work is done on it."""

RANK = 32
OPERATOR_RANK = 8  # of an Ascend C operator: the most that the vendor's take
ELEMENTS = 2**59  # of one tensor, so that its size in bytes fits int64
GRAPH_NODES = 1024
PIECES = 256  # that concatenations and pads cut the outputs of one kernel into
CONSTANT_RUNS = 128  # of equal or evenly spaced values, in a constant array that is computed
TABLE_VALUES = 2**15  # of any other constant array, which a TilingData carries
PARTS = 256  # launches of one function
FILE_BYTES = 16 * 2**20  # of a file that is read whole, or of one line of a case file
MEMORY_BYTES = 2**30  # of one on-chip memory in a profile
BLOCKS = 65535

# `run` and `check`
DATA_ELEMENTS = 2**28  # all inputs and outputs together
REFERENCE_ELEMENTS = 2**27  # the largest value that the float64 reference computes
DATA_STEPS = 20_000_000

# `audit` and `estimate`
LOOP_PASSES = 20_000_000  # of one loop, over all cores and enclosing loops
STRETCHED_PASSES = 20_000_000_000  # the same, if its offsets rise evenly or go round a short cycle
BATCHED_PASSES = 600_000_000  # summed over every class of passes
LOGGED_STEPS = 1_000_000  # one for each step of each class of passes
INTERVALS = 80_000_000  # row ends or box corners that are sorted for one tensor

# a user's Ascend C
BUILD_SECONDS = 300  # for one file
HOST_SECONDS = 5  # of processor time, for the definition, shape rule and tiling function
KERNEL_SECONDS = 5  # of processor time for a core, and one more for each KERNEL_BYTES_A_SECOND
KERNEL_BYTES_A_SECOND = 2**21
PROCESS_BYTES = 2**31  # of memory, beside the tensors
CACHE_BYTES = 2**30  # of builds that are kept

# synchronisation
LISTED_STEPS = 2000  # statements of one listing
LISTED_DEPTH = 12  # of its blocks
LISTED_LINE = 2000  # characters
LISTED_COPIES = 64  # of one buffer, or passes that one flag skips
HAZARD_WORK = 3_000_000  # statements that the hazard checker follows, over all paths

PEERS = 4  # independent parts that each part tries to share a launch with
SCHEDULE_STATES = 20_000  # beyond this the scheduler keeps the best order that it has found

EXPLAINED_CASES = 100  # in one document or trace
TUNING_BUDGET = 16  # candidates that `tune` estimates, unless told otherwise
