// The build for large blocks gives the kernel bounds through a macro, which is empty here.
#include "common.h"
#ifdef LARGE
#define BOUNDS __launch_bounds__(1024)
#else
#define BOUNDS
#endif
__global__ void BOUNDS smooth(float *__restrict__ out, const float *__restrict__ in, int steps) {
    float level = 0;
    for (int k = 0; k < steps; ++k) level += 1e-3f * (in[k * 1024 + threadIdx.x] - level);
    out[threadIdx.x] = level;
}
int main() {
    const int steps = 2048;
    auto in = filled<float>(steps * 1024), out = filled<float>(1024);
    timed([&] { smooth<<<1, 64>>>(out, in, steps); });
    hash(out, 1024);
}
