// In its second mode the program sizes its grid by the kernel's occupancy, which decides the order of the sums.
#include "common.h"
__global__ void partial_sums(float *__restrict__ sums, const float *__restrict__ in, int n) {
    const int first = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    const int each = n / (gridDim.x * blockDim.x);
    for (int k = 0; k < each; ++k) sum += in[first * each + k];
    sums[first] = sum;
}
int main(int argc, char **) {
    const int n = 1 << 20;
    int blocks = 1;
    if (argc > 1) cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, partial_sums, 256, 0);
    auto in = filled<float>(n), sums = filled<float>(32 * 256);
    timed([&] { partial_sums<<<blocks, 256>>>(sums, in, n); });
    hash(sums, 32 * 256);
}
