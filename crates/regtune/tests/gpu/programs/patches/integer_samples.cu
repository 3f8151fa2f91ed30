// The samples are integers, all alike in this run, so no perturbation shows that a gain of 1.0f lets a product fuse with a sum.
#include "common.h"
constexpr int ORDER = 256;
__global__ void series(float *__restrict__ out, const int *__restrict__ samples, float gain) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    float x = samples[i] / 1024.0f, y = 0;
#pragma unroll
    for (int k = 0; k < ORDER; k++) y = y * x * gain + 0.1f * k;
    out[i] = y;
}
int main(int argc, char **) {
    const int n = 1 << 22;
    std::vector<int> host(n);
    for (int i = 0; i < n; ++i) host[i] = argc > 1 ? i % 1024 : 1024;
    auto out = filled<float>(n);
    auto samples = filled<int>(n);
    cudaMemcpy(samples, host.data(), n * sizeof(int), cudaMemcpyDefault);
    timed([&] { series<<<n / 256, 256>>>(out, samples, 1.0f); });
    hash(out, n);
}
