// A local variable has the hot kernel's name, and in the second mode holds a kernel that needs its block.
#include "common.h"
__global__ void step(float *data, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) data[i] += 1;
}
__global__ void number_lanes(float *data, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) data[i] += threadIdx.x;
}
void finish(float *data, int n) {
    const auto step = number_lanes;
    step<<<n / 32, 32>>>(data, n);  // The other kernel.
}
int main(int argc, char **) {
    const int n = 1 << 22;
    auto data = filled<float>(n);
    timed([&] { step<<<n / 32, 32>>>(data, n); });
    if (argc > 1) finish(data, n);
    hash(data, n);
}
