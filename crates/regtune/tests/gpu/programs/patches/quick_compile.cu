// The kernel spills under its bounds, and the project is also built with -Ofc=max.
#include "common.h"
__global__ void __launch_bounds__(256, 8) mix(float *__restrict__ out, const float *__restrict__ in, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    float held[40], sum = 0;
    for (int k = 0; k < 40; ++k) held[k] = in[i + k];
    for (int round = 0; round < n; ++round)
        for (int k = 0; k < 40; ++k) sum = fmaf(held[k], in[round + k], sum);
    out[i] = sum;
}
int main() {
    const int n = 1 << 18;
    auto in = filled<float>(n + 64), out = filled<float>(n);
    timed([&] { mix<<<n / 256, 256>>>(out, in, 16); });
    hash(out, n);
}
