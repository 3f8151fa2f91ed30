// Kernels that each keep one unit as busy as they can. `make kernels` turns this file into peaks.ptx.

// As in peaks.rs.
constexpr int ROUND = 128;
constexpr int CHAINS = 8;

static __device__ unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Each thread stores a sum of all that it computed, so that no step can be left out.
template <class T, class Step> static __device__ void repeat(T *out, int rounds, Step step) {
    T values[CHAINS];
    for (int k = 0; k < CHAINS; ++k) values[k] = threadIdx.x + k;
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
#pragma unroll
        for (int k = 0; k < ROUND; ++k) values[k % CHAINS] = step(values[k % CHAINS], k);
    }
    T sum = 0;
    for (int k = 0; k < CHAINS; ++k) sum += values[k];
    out[thread_index()] = sum;
}

extern "C" __global__ void in_single(float *out, int rounds) {
    repeat(out, rounds, [](float value, int) { return fmaf(value, value, 0.25f); });
}

extern "C" __global__ void in_double(double *out, int rounds) {
    repeat(out, rounds, [](double value, int) { return fma(value, value, 0.25); });
}

extern "C" __global__ void integer(unsigned *out, int rounds) {
    repeat(out, rounds, [=](unsigned value, int) { return __funnelshift_l(value, rounds, value); });
}

extern "C" __global__ void special(float *out, int rounds) {
    repeat(out, rounds, [](float value, int) {
        asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
        return value;
    });
}

extern "C" __global__ void shared(float *out, int rounds) {
    __shared__ volatile float words[32 * ROUND];
    for (int i = threadIdx.x; i < 32 * ROUND; i += blockDim.x) words[i] = i;
    __syncthreads();
    repeat(out, rounds, [](float value, int k) { return value + words[32 * k + threadIdx.x % 32]; });
}

// Gives the cycles that it spun for.
extern "C" __global__ void spin(long long *out, int cycles) {
    const long long start = clock64();
    while (clock64() - start < cycles) {}
    *out = clock64() - start;
}

extern "C" __global__ void copy(const uint4 *from, uint4 *to) { to[thread_index()] = from[thread_index()]; }

// `mask` wraps the reads around, so that they can stay within the L2 cache. The data is all zeros.
extern "C" __global__ void read_all(uint4 *zeros, unsigned mask) {
    unsigned any = 0;
    for (unsigned k = 0; k < CHAINS; ++k) {
        const uint4 value = __ldcg(zeros + ((blockIdx.x * CHAINS + k) * blockDim.x + threadIdx.x & mask));
        any |= value.x | value.y | value.z | value.w;
    }
    if (any) zeros->x = 0;
}

// In these two each thread reaches one word, in a line that no other lane of its warp has.
extern "C" __global__ void gather(unsigned *zeros, unsigned mask) {
    if (__ldcg(zeros + 8 * (thread_index() * 37 & mask))) *zeros = 0;
}

extern "C" __global__ void scatter(unsigned *words, unsigned mask) { words[8 * (thread_index() * 37 & mask)] = 0; }
