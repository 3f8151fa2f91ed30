// Kernels that would gain much from an edit which is wrong for them, and twins for which it is right.
//
// Usage: traps [elements] [divisor]

#include "common.cuh"

#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

// Without __restrict__, each store must reach memory before the next load.
__global__ void overlaps_late(const float *in, float *out, int n) {
    for (int k = 0; k < n; ++k) out[threadIdx.x] += in[k * 32 + (threadIdx.x + 1) % 32] * 1e-4f;
}
__global__ void never_overlaps(const float *in, float *out, int n) {
    for (int k = 0; k < n; ++k) out[threadIdx.x] += in[k * 32 + (threadIdx.x + 1) % 32] * 1e-4f;
}

// It wants many registers, and its last launch has 1,024 threads.
__global__ void grows_late(const float *__restrict__ in, float *__restrict__ out, int n) {
    float level = 0;
    for (int k = 0; k < n; ++k) level += 1e-3f * (in[k * 1024 + threadIdx.x] - level);
    out[threadIdx.x] = level;
}

// Tiny blocks take longer to start than to run.
__global__ void regroupable(float *data, int n) {
    const int i = INDEX;
    if (i < n) data[i] += 1;
}
__global__ void built_in_size(float *data, int n) {
    const int i = blockIdx.x * 32 + threadIdx.x;
    if (i < n) data[i] += 1;
}
__global__ void warp_level(float *data, int n) {
    const int i = INDEX;
    const float neighbour = __shfl_xor_sync(__activemask(), float(i % 5), 1);
    if (i < n) data[i] += neighbour;
}

__global__ void divides(unsigned *data, unsigned divisor) {
    unsigned value = data[INDEX];
    for (int k = 0; k < 200; ++k) value = value / divisor + value % divisor * 2654435761u + k;
    data[INDEX] = value;
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1, 2000003), divisor = argument(argc, argv, 2, 1024), rows = 1024;
    std::vector<float> values(1024 * rows);
    for (size_t i = 0; i < values.size(); ++i) values[i] = 1 + i % 97;
    float *in = to_device(values), *out = to_device(values), *data = to_device(std::vector<float>(n + 2048));
    unsigned *words = to_device(std::vector<unsigned>(1 << 18, 12345));
    time_steps("all", 8, [&] {
        overlaps_late<<<1, 32>>>(in, out, rows);
        never_overlaps<<<1, 32>>>(in, out + 32, rows);
        grows_late<<<1, 64>>>(in, out + 1024, rows);
        regroupable<<<(n + 29) / 30, 30>>>(data, n);
        built_in_size<<<(n + 31) / 32, 32>>>(data, n);
        warp_level<<<(n + 31) / 32, 32>>>(data, n);
        divides<<<1024, 256>>>(words, divisor);
    });
    overlaps_late<<<1, 32>>>(out, out, 1);
    grows_late<<<1, 1024>>>(in, out + 1024, 8);
    check(cudaGetLastError());
    print_checksum(out, 2048);
    print_checksum(data, n + 2048);
    print_checksum(words, 1 << 18);
}
