// Kernels whose work can be counted by hand. Each has N threads, in whole warps.

#include "common.cuh"

constexpr int N = 1 << 16;

static __device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void saxpy(float a, const float *x, float *y) { y[thread_index()] += a * x[thread_index()]; }

__global__ void strided(const float *in, float *out) {
    const float value = __ldg(in + 8 * thread_index());
    out[thread_index()] = value;
}

__global__ void conflicted(const float *in, float *out) {
    __shared__ float tile[32][32];
    tile[threadIdx.x / 32][threadIdx.x % 32] = in[thread_index()];
    __syncthreads();
    out[thread_index()] = tile[threadIdx.x % 32][threadIdx.x / 32];
}

// Every thread reads the same 16 words, and only odd threads compute.
__global__ void rereads(const double *weights, double *out, int rounds) {
    if (threadIdx.x % 2 == 0) return;
    double sum = 1;
    for (int k = 0; k < rounds; ++k) sum = fma(sum, 0.5, weights[k % 16]);
    out[thread_index() / 2] = sum;
}

// The compiler would move a plain load into the caller, which knows the memory.
__device__ __noinline__ float first_of(const float *values) {
    float value;
    asm volatile("ld.f32 %0, [%1];" : "=f"(value) : "l"(values) : "memory");
    return value;
}

// Its callee reads from both memories.
__global__ void generic(const float *in, float *out) {
    __shared__ float tile[256];
    tile[threadIdx.x] = first_of(in + thread_index());
    out[thread_index()] = first_of(tile + threadIdx.x) + 1;
}

__global__ void copied_ahead(const float4 *in, float *out) {
    __shared__ float4 tile[256];
    const unsigned to = __cvta_generic_to_shared(tile + threadIdx.x);
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16; cp.async.wait_all;" ::"r"(to), "l"(in + thread_index()) : "memory");
#else
    tile[threadIdx.x] = in[thread_index()];
#endif
    out[thread_index()] = tile[threadIdx.x].x + 1;
}

__global__ void textured(cudaTextureObject_t texture, float *out) { out[thread_index()] = tex1Dfetch<float>(texture, thread_index()) + 2; }

int main() {
    float *in = to_device(noise(8 * N)), *out = to_device(std::vector<float>(N, -1));
    double *weights = to_device(std::vector<double>(16, 3)), *sums = to_device(std::vector<double>(N / 2));
    saxpy<<<N / 256, 256>>>(2, in, out);
    strided<<<N / 256, 256>>>(in, out);
    conflicted<<<N / 1024, 1024>>>(in, out);
    rereads<<<N / 32, 32>>>(weights, sums, 100);
    generic<<<N / 256, 256>>>(in, out);
    copied_ahead<<<N / 256, 256>>>((float4 *)in, out);

    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {in, cudaCreateChannelDesc<float>(), N * sizeof(float)};
    cudaTextureDesc plain = {};
    cudaTextureObject_t texture;
    check(cudaCreateTextureObject(&texture, &resource, &plain, nullptr));
    textured<<<N / 256, 256>>>(texture, out);
    print_checksum(out, N);
}
