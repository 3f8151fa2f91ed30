// The block's size is an option. The kernel wants many registers, and is tuned with a small block.
#include "common.h"
__global__ void smooth(float *__restrict__ out, const float *__restrict__ in, int steps) {
    float level = 0;
    for (int k = 0; k < steps; ++k) level += 1e-3f * (in[k * 1024 + threadIdx.x] - level);
    out[threadIdx.x] = level;
}
int main(int argc, char **) {
    const int steps = 2048, threads = argc > 1 ? 1024 : 64;
    auto in = filled<float>(steps * 1024), out = filled<float>(1024);
    timed([&] { smooth<<<1, threads>>>(out, in, steps); });
    hash(out, 1024);
}
