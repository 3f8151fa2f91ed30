// The release build drops an assertion about the block, which the checked build keeps.
#ifndef CHECKED
#define NDEBUG
#endif
#include "common.h"
#include <cassert>
__global__ void add(float *data, int n) {
    assert(blockDim.x == 32);
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) data[i] += 1;
}
int main() {
    const int n = 1 << 22;
    auto data = filled<float>(n);
    timed([&] { add<<<n / 32, 32>>>(data, n); });
    hash(data, n);
}
