// Traps for the levers that assume nothing about the launches.

#include "pressure.cuh"

__device__ __noinline__ float blend(float level, float sample) { return level + 1e-3f * (sample - level); }

// Unrolling would pay, but its result depends on its own line number, which any pragma above it changes.
__global__ void knows_its_line(const float *__restrict__ in, float *__restrict__ out, int n) {
    float level = 0;
    for (int k = 0; k < n; ++k) level = blend(level, in[k * 32 + threadIdx.x]);
    out[threadIdx.x] = level + __LINE__;
}

// Its bounds make it spill, but the instance with dynamic shared memory cannot spill to shared memory.
template <bool Staged> __global__ void __launch_bounds__(THREADS, 8) spills(const float *in, float *out) {
    extern __shared__ float stage[];
    const float value = pressure(in, thread_index() % N);
    if constexpr (Staged) stage[threadIdx.x] = value, __syncthreads();
    out[thread_index() % N] = Staged ? stage[threadIdx.x ^ 1] : value;
}
template __global__ void spills<true>(const float *, float *);

// Its launch is inside a macro, where no carve-out can be set.
__global__ void tiled(const float *in, float *out) {
    __shared__ float tile[THREADS];
    tile[threadIdx.x] = in[thread_index()];
    __syncthreads();
    out[thread_index()] = tile[threadIdx.x ^ 1];
}
#define LAUNCH(kernel) kernel<<<BLOCKS, THREADS>>>(in, out)

int main() {
    float *in = to_device(ramp()), *out = to_device(ramp());
    time_steps("all", 8, [&] {
        spills<false><<<64 * BLOCKS, THREADS>>>(in, out);
        LAUNCH(tiled);
        knows_its_line<<<1, 32>>>(in, out, N / 32);
    });
}
