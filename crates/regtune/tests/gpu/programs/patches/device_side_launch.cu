// Another build also launches the kernel from a kernel, where no host code can be called.
#include "common.h"
__global__ void add(float *data, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) data[i] += 1;
}
#ifdef NESTED
__global__ void parent(float *data, int n) {
    add<<<(n + 31) / 32, 32>>>(data, n);
}
#endif
int main() {
    const int n = 1 << 22;
    auto data = filled<float>(n);
    timed([&] { add<<<n / 32, 32>>>(data, n); });
#ifdef NESTED
    parent<<<1, 1>>>(data, n);
#endif
    hash(data, n);
}
