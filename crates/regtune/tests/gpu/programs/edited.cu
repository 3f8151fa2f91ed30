// Its sizes are round and its data whole numbers, so that many wrong edits give the right results here.
#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void scale(float *out, const float *in, float factor, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = __fmul_rn(in[i], factor);
}

__global__ void shift(float *out, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] += 3;
}

__global__ void add_rows(float *sums, const float *in, int rows) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int row = 0; row < rows; ++row) sum += in[row * 4096 + column];
    sums[column] = sum;
}

int main(int argc, char **argv) {
    const int n = 1 << 22, steps = argc > 1 ? atoi(argv[1]) : 20;
    std::vector<float> host(n);
    for (int i = 0; i < n; ++i) host[i] = i % 7;
    float *in, *out, *sums;
    cudaMalloc(&in, 4 * n), cudaMalloc(&out, 4 * n), cudaMalloc(&sums, 4 * 4096);
    cudaMemcpy(in, host.data(), 4 * n, cudaMemcpyHostToDevice);
    cudaStream_t stream = 0;
    cudaEvent_t start, stop;
    cudaEventCreate(&start), cudaEventCreate(&stop);
    cudaDeviceSynchronize();
    cudaEventRecord(start);
    for (int step = 0; step < steps; ++step) {
        scale<<<n / 256, 256, 0, stream>>>(out, in, 2.0f, n);
        shift<<<n / 256, 256, 0, stream>>>(out, n);
        add_rows<<<4096 / 128, 128, 0, stream>>>(sums, out, n / 4096);
    }
    cudaEventRecord(stop);
    cudaEventSynchronize(stop);
    float milliseconds;
    cudaEventElapsedTime(&milliseconds, start, stop);
    cudaDeviceSynchronize();
    cudaMemcpy(host.data(), sums, 4 * 4096, cudaMemcpyDeviceToHost);
    printf("took %.3f ms\nfirst sum %.1f\n", milliseconds, host[0]);
}
