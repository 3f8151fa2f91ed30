// Runs small CUDA programs on the CPU, with a coroutine for each thread of a block.
//
// A thread runs until it waits, and shared memory starts as rubbish. So a rewrite that loses a barrier,
// or lets two blocks have one array, gives other results here.

#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <functional>
#include <map>
#include <utility>

#define __CUDACC__
#define CUDART_VERSION 13000
#define __global__
#define __device__
#define __host__
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
static dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
enum State { NEW, READY, AT_BARRIER, WITH_WARP, DONE };
struct Thread {
    State state;
    jmp_buf saved;
    int line;
    unsigned mask;
    long long value, values[32];
};
constexpr size_t STACK = 1 << 16;
static Thread threads[1024], *running;
static jmp_buf scheduler;
static std::function<void()> kernel;
alignas(16) static char stacks[1024][STACK], dynamic_shared[48 * 1024];
static unsigned dynamic_bytes;
static int status;
static std::map<size_t, size_t> allocations;

inline void wait(State state) {
    running->state = state;
    if (!_setjmp(running->saved)) _longjmp(scheduler, 1);
}

// Lanes that wait on one line are the ones that run together.
inline Thread &meet(int line, long long value) {
    running->line = line, running->value = value;
    wait(WITH_WARP);
    return *running;
}

inline bool release_warps(unsigned count) {
    bool any = false;
    for (unsigned own = 0; own < count; ++own) {
        if (threads[own].state != WITH_WARP) continue;
        any = true, threads[own].mask = 0;
        for (unsigned other = own / 32 * 32; other < count && other / 32 == own / 32; ++other) {
            if (threads[other].state != WITH_WARP || threads[other].line != threads[own].line) continue;
            threads[own].mask |= 1u << other % 32, threads[own].values[other % 32] = threads[other].value;
        }
    }
    return any;
}

__attribute__((noinline)) inline void resume(unsigned index) {
    running = threads + index;
    threadIdx = dim3(index % blockDim.x, index / blockDim.x % blockDim.y, index / blockDim.x / blockDim.y);
    if (_setjmp(scheduler)) return;
    if (running->state == READY) _longjmp(running->saved, 1);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[index], 0, STACK};
    makecontext(&context, [] { for (;;) kernel(), wait(DONE); }, 0);
    setcontext(&context);
}

inline void run_block(unsigned count) {
    memset(dynamic_shared, 0x7e, dynamic_bytes);
    for (State next = DONE;;) {
        bool has_run = false;
        for (unsigned own = 0; own < count; ++own) {
            if (threads[own].state == next) threads[own].state = READY;
            if (threads[own].state <= READY) resume(own), has_run = true;
        }
        if (!has_run) return;
        next = release_warps(count) ? WITH_WARP : AT_BARRIER;
    }
}

struct Launch {
    dim3 grid, block;
    size_t bytes;
    Launch(dim3 grid, dim3 block, size_t bytes = 0) : grid(grid), block(block), bytes(bytes) {}

    void operator()(std::function<void()> body) const {
        const unsigned count = block.x * block.y * block.z;
        if (!(grid.x * grid.y * grid.z) || count > 1024 || bytes > sizeof dynamic_shared) return void(status = 1);
        kernel = body, gridDim = grid, blockDim = block, dynamic_bytes = bytes;
        for (unsigned at = grid.x * grid.y * grid.z; at--;) {
            blockIdx = dim3(at % grid.x, at / grid.x % grid.y, at / grid.x / grid.y);
            run_block(count);
        }
    }
};

template <class T> T from_lane(int line, T value, unsigned lane) {
    long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    const Thread &own = meet(line, bits);
    if (lane < 32) memcpy(&value, own.values + lane, sizeof value);
    return value;
}

inline bool all(int line, bool holds) {
    const Thread &own = meet(line, holds);
    for (long long value : own.values) holds &= value;
    return holds;
}

inline int find_range(size_t *start, size_t *bytes, const void *pointer) {
    const auto found = --allocations.upper_bound(size_t(pointer));
    return *start = found->first, *bytes = found->second, 0;
}
}  // namespace emulator

#define __syncthreads() emulator::wait(emulator::AT_BARRIER)
#define __syncwarp() emulator::meet(__LINE__, 0)
#define __activemask() emulator::meet(__LINE__, 0).mask
#define __all_sync(mask, holds) emulator::all(__LINE__, holds)
#define __isGlobal(address) true
#define __shfl_sync(mask, value, lane) emulator::from_lane(__LINE__, value, lane)
#define __shfl_down_sync(mask, value, by) \
    emulator::from_lane(__LINE__, value, (emulator::running - emulator::threads) % 32 + (by))

enum { cudaSuccess, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaEnableDefault };
struct cudaFuncAttributes {
    int ptxVersion = 90, maxThreadsPerBlock = 1024, maxDynamicSharedSizeBytes = sizeof emulator::dynamic_shared;
};
template <class Kernel> int cudaFuncGetAttributes(cudaFuncAttributes *, Kernel *) { return cudaSuccess; }
template <class... Rest> void cudaGetDriverEntryPointByVersion(const char *, void **found, Rest...) {
    *found = (void *)emulator::find_range;
}
template <class T> void cudaMalloc(T **pointer, size_t bytes) {
    *pointer = (T *)malloc(bytes + 512), emulator::allocations[size_t(*pointer)] = bytes;
}
inline void cudaFree(void *pointer) { emulator::allocations.erase(size_t(pointer)), free(pointer); }
inline void cudaMemcpy(void *to, const void *from, size_t bytes, int) { memcpy(to, from, bytes); }
inline int cudaGetLastError() { return std::exchange(emulator::status, 0); }
