// Only one instance runs in the tuned mode. The other has a larger block.
#include "common.h"
template <int THREADS> __global__ void smooth(float *__restrict__ out, const float *__restrict__ in, int steps) {
    float level = 0;
    for (int k = 0; k < steps; ++k) level += 1e-3f * (in[k * THREADS + threadIdx.x] - level);
    out[threadIdx.x] = level;
}
int main(int argc, char **) {
    const int steps = 2048;
    auto in = filled<float>(steps * 1024), out = filled<float>(1024);
    timed([&] {
        if (argc > 1) smooth<1024><<<1, 1024>>>(out, in, steps);
        else smooth<64><<<1, 64>>>(out, in, steps);
    });
    hash(out, 1024);
}
