// The emulated chip: its memories, its blocks, and the checks that every step shares.
// launch.py writes the request that `main` reads.
#include <sys/mman.h>
#include <ucontext.h>

#include "journal.h"

namespace tilecore {

Launch launch;

namespace {

constexpr int MEMORIES = int(Memory::COUNT);
constexpr int64_t ROOM = 1 << 20;  // of each memory: more than it has, so that an overflow is told in full
constexpr int64_t STACK = 1 << 21;
constexpr int64_t MARGIN = 1 << 20;  // after each tensor, likewise
constexpr int64_t CACHE_LINE = 64;
const char* const MEMORY_NAMES[] = {"ub", "l1", "l0a", "l0b", "l0c", "bias", "fixpipe"};
const char* const PIPE_NAMES[] = {"S", "V", "M", "MTE1", "MTE2", "MTE3", "S", "FIX"};
const char* const MODE_NAMES[] = {"read", "write", "accumulate"};

struct Tensor {
    uint8_t* start;
    int64_t bytes, spoiled_to;
    int64_t* line_writers;  // the phase and block of the last scalar write to each cache line
};

struct Buffer {
    Memory memory;
    int64_t address, bytes;
    int64_t seen;  // the epoch in which it was last logged
};

struct Stored {
    const void* key;
    void* bytes;
    bool is_register, is_new;
};

// A block that has begun. One that ends gives its core to the next.
struct Core {
    ucontext_t context;
    uint8_t* stack;
    uint8_t* memories[MEMORIES];
    uint8_t* written[MEMORIES];  // for each byte; only when undefined reads are traced
    int64_t allocated[MEMORIES];
    std::vector<Stored> states;
    int64_t block, epoch;
    Site barrier = Site::here("", 0);  // the last that it reached
    bool is_done;
};

// The scalar accesses of one line, since the last step of another kind.
struct Run {
    Site at;
    bool is_global, is_written;
    int place;  // a buffer or a tensor
    Dtype dtype;
    int64_t first, last, stride, count;  // in bytes; in a buffer, the lowest and the highest
};

struct Range {
    uint8_t* start;
    int64_t bytes;
};

struct Written {
    Local place;
    int width;
    Shape shape;
};

Journal journal;
std::vector<Tensor> tensors;
std::vector<Buffer> buffers;
std::vector<uint8_t*> arguments;
std::vector<Run> runs;
int64_t capacities[MEMORIES], room, steps_taken, epochs, phase;
bool is_logged, traces_undefined;
uint8_t filler;
Core* core;
ucontext_t scheduler;
Site last = Site::here("", 0);

// The step that is being described.
Words step_words;
int64_t step_offset, step_repeats;
std::vector<Written> step_writes;
std::vector<Range> step_spoils;

void find(const char* grade, const char* rule, Site at, int buffer, const char* format, ...) {
    va_list values;
    va_start(values, format);
    journal.find(grade, rule, at, buffer, format, values);
    va_end(values);
}

void log(const Words& words, int64_t offset = 0) {
    if (++steps_taken > journal.most_steps) journal.write("endless", last);
    if (is_logged) journal.entries.push_back({journal.steps.number(words), int32_t(launch.block), offset});
}

// Every step starts with these. Then come its operands, its transfer or its flag, and its repeats.
Words& begin(Words& words, Site at, const char* kind, pipe_t pipe, const char* op = "") {
    words.size = 0;
    return words << kind << PIPE_NAMES[pipe] << op << at;
}

void add_operand(Words& words, bool is_written, int buffer, Dtype dtype, int64_t start, const Shape& shape) {
    (words.open() << (is_written ? "writes" : "reads") << buffer << dtype.name << start << shape).close();
}

void add_transfer(Words& words, Mode mode, int tensor, int width, const Shape& shape) {
    (words.open() << "transfer" << tensor << MODE_NAMES[int(mode)] << width << shape).close();
}

void log_run(const Run& run) {
    Words words;
    if (run.is_global) {
        int64_t stride = (run.stride < 0 ? -run.stride : run.stride) / run.dtype.bytes;
        begin(words, run.at, run.is_written ? "store" : "load", PIPE_S);
        add_transfer(words, run.is_written ? Mode::WRITE : Mode::READ, run.place, run.dtype.bytes,
                     {{stride ? run.count : 1, stride ? stride : 1}});
        return log(words << run.count, run.first < run.last ? run.first : run.last);
    }
    begin(words, run.at, run.is_written ? "fill" : "read", PIPE_S);
    add_operand(words, run.is_written, run.place, run.dtype, run.first, (run.last - run.first) / run.dtype.bytes + 1);
    log(words << run.count);
}

void end_runs() {
    for (const Run& run : runs) log_run(run);
    runs.clear();
}

[[noreturn]] void halt() {
    end_runs();
    journal.write("stopped", last);
}

Run* run_of(Site at, bool is_global, bool is_written, int place, Dtype dtype) {
    for (Run& run : runs) {
        bool is_here = run.at.line == at.line && run.at.file == at.file && run.dtype.bytes == dtype.bytes;
        if (is_here && run.place == place && run.is_global == is_global && run.is_written == is_written) return &run;
    }
    return nullptr;
}

int64_t span(const Shape& shape, int width) {
    int64_t elements = 1;
    for (int axis = 0; axis < shape.rank; ++axis) {
        if (shape.axes[axis].size <= 0) return 0;
        elements += (shape.axes[axis].size - 1) * shape.axes[axis].stride;
    }
    return elements * width;
}

template <typename Visit>
void each_row(int64_t start, int width, const Shape& shape, Visit visit, int axis = 0) {
    if (axis == shape.rank) return visit(start, width);
    auto [size, stride] = shape.axes[axis];
    if (axis == shape.rank - 1 && stride == 1) return visit(start, size * width);
    for (int64_t at = 0; at < size; ++at) each_row(start + at * stride * width, width, shape, visit, axis + 1);
}

uint8_t* mapped(int64_t bytes, void* near = nullptr, int file = -1, int64_t offset = 0) {
    int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void* start = mmap(near, bytes, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, file, offset);
    if (start == MAP_FAILED) stop(last, "launch", "needs more memory than the limit");
    return static_cast<uint8_t*>(start);
}

// A memory is filled when a block first has a buffer in it.
uint8_t* memory_start(Memory memory) {
    int number = int(memory);
    if (!core->memories[number]) core->memories[number] = mapped(room), core->written[number] = mapped(room);
    if (core->allocated[number] < 0) {
        core->allocated[number] = 0;
        memset(core->memories[number], filler, capacities[number]);
        if (traces_undefined) memset(core->written[number], 0, room);
    }
    return core->memories[number];
}

void trace_read(Site at, const char* call, const Local& place, int width, const Shape& shape) {
    const Buffer& buffer = buffers[place.buffer];
    uint8_t* written = core->written[int(buffer.memory)];
    each_row(place.address, width, shape, [&](int64_t start, int64_t bytes) {
        if (auto* found = static_cast<uint8_t*>(memchr(written + start, 0, bytes))) {
            find("undefined", "undefined", at, place.buffer, "%s reads undefined bytes of {} from byte %ld", call,
                 long(found - written - buffer.address));
        }
    });
}

void trace_write(const Written& write) {
    uint8_t* written = core->written[int(buffers[write.place.buffer].memory)];
    each_row(write.place.address, write.width, write.shape,
             [&](int64_t start, int64_t bytes) { memset(written + start, 1, bytes); });
}

// The start of an operand within its buffer. The run ends if it has no memory behind it.
int64_t checked(Site at, const char* call, const char* role, const Local& place, int64_t bytes) {
    if (place.buffer < 0) stop(at, "bounds", "%s of %s is a LocalTensor that has no buffer", role, call);
    const Buffer& buffer = buffers[place.buffer];
    int64_t start = place.address - buffer.address;
    if (start < 0 || bytes < 0 || start + bytes > buffer.bytes) {
        find("fault", "bounds", at, place.buffer, "%s of %s spans bytes [%ld, %ld) of {}, which has %ld", role, call,
             long(start), long(start + bytes), long(buffer.bytes));
        if (place.address < 0 || bytes < 0 || place.address + bytes > room) halt();
    }
    return start;
}

int tensor_near(Site at, const void* pointer) {
    constexpr int64_t FAR = int64_t(1) << 37;
    int nearest = -1;
    int64_t least = FAR;
    for (size_t number = 0; number < tensors.size(); ++number) {
        int64_t offset = static_cast<const uint8_t*>(pointer) - tensors[number].start;
        int64_t distance = offset < 0 ? -offset : offset - tensors[number].bytes;
        if (distance < least) nearest = number, least = distance;
    }
    if (nearest < 0) stop(at, "bounds", "uses the address %p, which is near no tensor in GM", pointer);
    return nearest;
}

// Whether the run can go on. The audit tells of the bounds, from the log.
bool reach(Tensor& tensor, int64_t offset, int64_t bytes) {
    if (offset < 0 || bytes < 0 || offset + bytes > tensor.bytes + MARGIN) return false;
    if (int64_t more = offset + bytes - tensor.spoiled_to; more > 0) {
        memset(tensor.start + tensor.spoiled_to, filler, more);
        tensor.spoiled_to += more;
    }
    return true;
}

void claim_line(Site at, Tensor& tensor, int64_t offset) {
    if (!tensor.line_writers) {
        tensor.line_writers = reinterpret_cast<int64_t*>(mapped((tensor.bytes + MARGIN) / CACHE_LINE * 8 + 8));
    }
    int64_t &writer = tensor.line_writers[offset / CACHE_LINE], now = (phase + 1) << 32;
    if (writer >= now && writer != now + launch.block) {
        fault(at, "race", "SetValue writes byte %ld of a tensor in a 64-byte cache line that core %ld writes too; "
              "whole lines are written back, so one of them is lost", long(offset), long(writer - now));
    }
    writer = now + launch.block;
}

void run_block() {
    tilecore_entry(arguments.data());
    end_runs();
    core->is_done = true;
}

Core* started(int64_t block, Core* idle) {
    Core* fresh = idle ? idle : new Core{};
    if (!idle) fresh->stack = mapped(STACK), mprotect(fresh->stack, 1 << 16, PROT_NONE);
    getcontext(&fresh->context);
    fresh->context.uc_stack = {};
    fresh->context.uc_stack.ss_sp = fresh->stack, fresh->context.uc_stack.ss_size = STACK;
    fresh->context.uc_link = &scheduler;
    makecontext(&fresh->context, run_block, 0);
    for (int64_t& end : fresh->allocated) end = -1;
    for (Stored& each : fresh->states) each.is_new = true;
    fresh->block = block, fresh->epoch = ++epochs, fresh->is_done = false;
    return fresh;
}

// Whether the block waits at a barrier.
bool resume(Core* next) {
    core = next, launch.block = next->block;
    swapcontext(&scheduler, &next->context);
    if (next->is_done || phase == 0) renew_time();  // not for ever, in a loop of barriers
    return !next->is_done;
}

void run_blocks(const std::vector<int64_t>& order, int64_t cores) {
    std::vector<Core*> waiting;
    Core* idle = nullptr;
    for (int64_t block : order) {
        idle = started(block, idle);
        if (!resume(idle)) continue;
        if (launch.blocks > cores) {
            stop(last, "launch", "SyncAll with blockDim %ld hangs on %ld cores", long(launch.blocks), long(cores));
        }
        waiting.push_back(idle), idle = nullptr;
    }
    while (!waiting.empty()) {
        if (idle) {
            launch.block = waiting[0]->block;
            stop(waiting[0]->barrier, "sync", "SyncAll waits for ever: core %ld ends without reaching it", long(idle->block));
        }
        ++phase;
        std::vector<Core*> again;
        for (Core* each : waiting) {
            if (resume(each)) again.push_back(each);
            else idle = each;
        }
        waiting.swap(again);
    }
}

void read_tensors() {
    int file = read_number();
    for (int64_t count = read_number(), number = 0; number < count; ++number) {
        int64_t offset = read_number(), bytes = read_number(), is_fresh = read_number();
        // Far apart, so that a stray pointer still tells which tensor it has left.
        void* wish = reinterpret_cast<void*>((int64_t(1) << 44) + (number << 38));
        Tensor tensor = {mapped(bytes + MARGIN, wish, file, offset), bytes, is_fresh ? 0 : bytes, nullptr};
        reach(tensor, bytes, 16 * BLOCK);
        tensors.push_back(tensor);
    }
}

// An argument is a tensor's number, -1 if it is absent, or -2 and a list, as ListTensorDesc reads it.
uint8_t* read_argument() {
    int64_t number = read_number();
    if (number > -2) return number < 0 ? nullptr : tensors[number].start;
    int64_t words = read_number(), members = read_number();
    auto* list = static_cast<int64_t*>(calloc(words + members, sizeof(int64_t)));
    for (int64_t at = 0; at < words; ++at) list[at] = read_number();
    for (int64_t at = 0; at < members; ++at) list[words + at] = reinterpret_cast<int64_t>(read_argument());
    tensors.push_back({reinterpret_cast<uint8_t*>(list), 8 * (words + members), INT64_MAX, nullptr});
    return reinterpret_cast<uint8_t*>(list);
}

void catch_signals() {
    static char stack[1 << 17];
    stack_t spare = {};
    spare.ss_sp = stack, spare.ss_size = sizeof stack;
    sigaltstack(&spare, nullptr);
    struct sigaction action = {};
    action.sa_flags = SA_ONSTACK | SA_NODEFER | SA_RESETHAND;
    action.sa_handler = [](int number) { journal.entries.clear(), journal.write("killed", last, number); };
    for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGXCPU, SIGALRM}) {
        sigaction(number, &action, nullptr);
    }
}

}  // namespace

#define FIND(grade, rule)                                  \
    va_list values;                                        \
    va_start(values, format);                              \
    journal.find(grade, rule, at, -1, format, values);     \
    va_end(values)

void fault(Site at, const char* rule, const char* format, ...) { FIND("fault", rule); }
void caution(Site at, const char* rule, const char* format, ...) { FIND("caution", rule); }
void note(Site at, const char* format, ...) { FIND("note", ""); }
void unsupported(Site at, const char* what) { find("unsupported", "", at, -1, "%s", what), halt(); }
void trapped(const char* file, int line, const char* what) { stop(Site::here(file, line), "launch", "%s", what); }

void stop(Site at, const char* rule, const char* format, ...) {
    FIND("stop", rule);
    halt();
}

namespace {

Local buffer_at(Site at, Memory memory, int64_t address, int64_t bytes, int copy, int copies) {
    Words words;
    size_t number = journal.buffers.number(words << at << MEMORY_NAMES[int(memory)] << address << bytes << copy << copies);
    if (number == buffers.size()) buffers.push_back({memory, address, bytes, 0});
    memory_start(memory);
    return {int(number), address, bytes};
}

}  // namespace

Local allocate(Site at, Memory memory, int64_t address, int64_t bytes, int copy, int copies) {
    Local place = buffer_at(last = at, memory, address, bytes, copy, copies);
    if (address % BLOCK) fault(at, "alignment", "a buffer starts at byte %ld, which is no multiple of 32", long(address));
    int64_t& end = core->allocated[int(memory)];
    end = address + bytes > end ? address + bytes : end;
    if (buffers[place.buffer].seen != core->epoch) {
        buffers[place.buffer].seen = core->epoch;
        Words words;
        log(begin(words, at, "alloc", PIPE_S) << place.buffer);
    }
    return place;
}

void free_buffers() {
    for (int64_t& end : core->allocated) end = end < 0 ? end : 0;
    core->epoch = ++epochs;
    Words words;
    end_runs(), log(begin(words, Site::here("", 0), "reset", PIPE_S) << 1);
}

Local spare_ub(Site at, int64_t address, int64_t bytes) { return buffer_at(at, Memory::UB, address, bytes, 0, 0); }
Memory memory_of(const Local& place) { return place.buffer < 0 ? Memory::UB : buffers[place.buffer].memory; }
int64_t room_at(const Local& place) {
    return place.buffer < 0 ? 0 : buffers[place.buffer].address + buffers[place.buffer].bytes - place.address;
}
int64_t capacity(Memory memory) { return capacities[int(memory)]; }
int64_t allocated(Memory memory) { return memory_start(memory), core->allocated[int(memory)]; }
uint8_t* pointer_to(const Local& place) { return memory_start(memory_of(place)) + place.address; }
void set_kernel_type(const char* name) { journal.kernel_type = name; }

Local local_at(Site at, uint64_t pointer) {
    return buffer_holding(at, Memory::UB, pointer - reinterpret_cast<uint64_t>(memory_start(Memory::UB)));
}

Local buffer_holding(Site at, Memory memory, int64_t address) {
    for (size_t number = buffers.size(); number--;) {
        const Buffer& each = buffers[number];
        int64_t rest = each.address + each.bytes - address;
        if (each.memory == memory && each.seen == core->epoch && each.address <= address && rest > 0) {
            return {int(number), address, rest};
        }
    }
    stop(at, "bounds", "uses byte %ld of %s, which is in no buffer", long(address), MEMORY_NAMES[int(memory)]);
}

void spoil(void* bytes, int64_t count) {
    if (count <= 0) return;
    memset(bytes, filler, count);
    if (traces_undefined) step_spoils.push_back({static_cast<uint8_t*>(bytes), count});
}

Step::Step(Site at, const char* call, const char* kind, pipe_t pipe, const char* op) : at(at), call(call) {
    end_runs();
    (begin(step_words, last = at, kind, pipe, op).open() << "call" << call).close();
    step_offset = 0, step_repeats = 1;
}

Step::~Step() {
    log(step_words << step_repeats, step_offset);
    for (const Written& each : step_writes) trace_write(each);
    for (Range range : step_spoils) {
        for (int memory = 0; memory < MEMORIES; ++memory) {
            int64_t start = range.start - core->memories[memory];
            if (start >= 0 && start + range.bytes <= room) memset(core->written[memory] + start, 0, range.bytes);
        }
    }
    step_writes.clear(), step_spoils.clear();
}

void Step::repeat(int64_t instructions) { step_repeats = instructions; }

uint8_t* Step::operand(const char* role, const Local& place, Dtype dtype, const Shape& shape, int alignment,
                       bool is_written) {
    int64_t bytes = span(shape, dtype.bytes), start = checked(at, call, role, place, bytes);
    if (place.address % alignment) {
        find("fault", "alignment", at, place.buffer, "%s of %s starts at byte %ld of {}, which is no multiple of %d",
             role, call, long(start), alignment);
    }
    if (bytes) add_operand(step_words, is_written, place.buffer, dtype, start, shape);
    if (traces_undefined && is_written) step_writes.push_back({place, dtype.bytes, shape});
    else if (traces_undefined) trace_read(at, call, place, dtype.bytes, shape);
    return pointer_to(place);
}

uint8_t* Step::transfers(Mode mode, const void* start, int width, const Shape& shape) {
    int number = tensor_near(at, start);
    Tensor& tensor = tensors[number];
    add_transfer(step_words, mode, number, width, shape);
    step_offset = static_cast<const uint8_t*>(start) - tensor.start;
    if (!reach(tensor, step_offset, span(shape, width))) log(step_words << 1, step_offset), halt();
    return tensor.start + step_offset;
}

uint8_t* scalar_in(Site at, const Local& tensor, int64_t index, Dtype dtype, bool is_written) {
    const char* call = is_written ? "SetValue" : "GetValue";
    Local place = {tensor.buffer, tensor.address + index * dtype.bytes, dtype.bytes};
    int64_t start = checked(last = at, call, "the element", place, dtype.bytes);
    if (Run* run = run_of(at, false, is_written, place.buffer, dtype)) {
        run->first = start < run->first ? start : run->first, run->last = start > run->last ? start : run->last;
        ++run->count;
    } else {
        runs.push_back({at, false, is_written, place.buffer, dtype, start, start, 0, 1});
    }
    if (traces_undefined) is_written ? trace_write({place, dtype.bytes, 1}) : trace_read(at, call, place, dtype.bytes, 1);
    return pointer_to(place);
}

uint8_t* scalar_in(Site at, const void* global, int width, bool is_written) {
    int number = tensor_near(last = at, global);
    Tensor& tensor = tensors[number];
    int64_t offset = static_cast<const uint8_t*>(global) - tensor.start;
    Run fresh = {at, true, is_written, number, {"", width}, offset, offset, 0, 1};
    Run* run = run_of(at, true, is_written, number, fresh.dtype);
    if (!run) {
        runs.push_back(fresh);
    } else if (int64_t stride = offset - run->last; run->count == 1 ? stride % width == 0 : stride == run->stride) {
        run->stride = stride, run->last = offset, ++run->count;
    } else {
        log_run(*run), *run = fresh;
    }
    if (!reach(tensor, offset, width)) halt();
    if (is_written) claim_line(at, tensor, offset);
    return tensor.start + offset;
}

void signal(Site at, const char* kind, pipe_t source, pipe_t target, int id, int buffer) {
    end_runs();
    Words words;
    begin(words, last = at, kind, strcmp(kind, "wait") ? source : target);
    (words.open() << "flag" << PIPE_NAMES[source] << PIPE_NAMES[target] << id << buffer).close();
    log(words << 1);
}

void meet_all_blocks(Site at) {
    end_runs();
    Words words;
    log(begin(words, core->barrier = last = at, "barrier", PIPE_S) << 1);
    swapcontext(&core->context, &scheduler);
}

void* block_state(const void* key, size_t bytes, bool is_register, bool* is_new) {
    for (Stored& each : core->states) {
        if (each.key == key) return *is_new = each.is_new, each.is_new = false, each.bytes;
    }
    core->states.push_back({key, malloc(bytes), is_register, false});
    return *is_new = true, core->states.back().bytes;
}

void reset_registers() {
    for (Stored& each : core->states) each.is_new |= each.is_register;
}

}  // namespace tilecore

int main() {
    using namespace tilecore;
    catch_signals();
    filler = read_number(), is_logged = read_number(), traces_undefined = read_number();
    journal.most_steps = read_number();
    launch.blocks = read_number();
    launch.tiling_key = uint64_t(read_number()) << 32, launch.tiling_key |= read_number();
    launch.event_ids = read_number(), launch.max_buffers = read_number(), launch.reserved_ub = read_number();
    int64_t cores = read_number();
    for (int64_t& bytes : capacities) bytes = read_number(), room = bytes + ROOM > room ? bytes + ROOM : room;
    std::vector<int64_t> order(read_number());
    for (int64_t& block : order) block = read_number();
    read_tensors();
    launch.workspace = tensors[tensors.size() - 2].start, launch.tiling_bytes = tensors.back().bytes;
    arguments.resize(read_number());
    for (uint8_t*& each : arguments) each = read_argument();
    run_blocks(order, cores);
    journal.write("finished", last);
}
