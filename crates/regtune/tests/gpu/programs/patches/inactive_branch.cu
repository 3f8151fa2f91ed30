// Built with -DSTRIPES, a helper of the kernel depends on the block.
#include "common.h"
__device__ float weight() {
#ifdef STRIPES
    return threadIdx.x;
#else
    return 1;
#endif
}
__global__ void add(float *data, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) data[i] += weight();
}
int main() {
    const int n = 1 << 22;
    auto data = filled<float>(n);
    timed([&] { add<<<n / 32, 32>>>(data, n); });
    hash(data, n);
}
