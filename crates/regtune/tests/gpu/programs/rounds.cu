// A kernel that is dominated by divisions and exponentials, and so gains from rounding differently.

#include "common.cuh"

#ifndef REPEATS
#define REPEATS 1
#endif

__global__ void decay(const float *in, float *out, float width) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < 100 * REPEATS; ++k) sum += 0.3 * (in[i] + k) / width + expf(-sum / width);
    out[i] = sum;
}

int main() {
    std::vector<float> values(1 << 18);
    for (size_t i = 0; i < values.size(); ++i) values[i] = 1 + i % 89 * 0.1f;
    float *in = to_device(values), *out = to_device(values), width = 1.7f;
    time_steps("decay", 8, [&] { decay<<<1024, 256>>>(in, out, width += 0.01f); });
}
