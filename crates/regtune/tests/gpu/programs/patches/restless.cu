// It prints times without labels, sums with float atomics and draws a seed. With -DCOPY or -DFILE_ONLY,
// its one steady result shows only in an asynchronous copy or in a file.
#include "common.h"
#include <chrono>
__global__ void relax(float *to, const float *from, int rows, int n) {
    const int j = blockIdx.x * blockDim.x + threadIdx.x;
    for (int r = 0; r < rows; ++r) to[r * n + j] = 0.5f * from[r * n + j] + 1;
}
__global__ void total(float *sum, const float *data) { atomicAdd(sum, data[blockIdx.x * blockDim.x + threadIdx.x]); }
int main() {
    const int n = 4096, rows = 512;
    float *grid = filled<float>((rows + 1) * n), *other = filled<float>(rows * n), *sum = filled<float>(1), *host;
    const auto start = std::chrono::steady_clock::now();
    for (int step = 0; step < 100; ++step) relax<<<n / 128, 128>>>(other, grid, rows, n);
    cudaDeviceSynchronize();
    printf("%d,%.2f\n", n, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    printf("seed %lld\n", (long long)start.time_since_epoch().count());
    total<<<4096, 256>>>(sum, other);
    hash(sum, 1);

    relax<<<n / 128, 128>>>(grid + n, other, rows, n);
#ifdef COPY
    cudaMallocHost(&host, 4 * n);
    cudaMemcpy2DAsync(host, 1024, grid + 9 * n, 4 * n, 512, 4, cudaMemcpyDeviceToHost);
    cudaDeviceSynchronize();
#elif FILE_ONLY
    cudaMallocManaged(&host, 4 * n);
    cudaMemcpy(host, grid + 9 * n, 4 * n, cudaMemcpyDefault);
    cudaDeviceSynchronize();
    fwrite(host, 4, n, fopen("result.bin", "w"));
#endif
}
