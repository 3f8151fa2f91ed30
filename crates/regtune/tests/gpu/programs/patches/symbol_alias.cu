// The kernel reads a variable by its name. The second mode also passes that variable as the output.
#include "common.h"
constexpr int N = 4096, ROWS = 512;
__device__ float table[(ROWS + 1) * N];
__global__ void relax(float *to, int rows) {
    const int j = blockIdx.x * blockDim.x + threadIdx.x;
    for (int r = 0; r < rows; ++r) to[r * N + j] = table[r * N + j] + 1;
}
int main(int argc, char **) {
    float *other = filled<float>(ROWS * N), *own;
    cudaGetSymbolAddress((void **)&own, table);
    auto launch = [&] { relax<<<N / 128, 128>>>(argc > 1 ? own + N : other, ROWS); };
    launch(), hash(own, ROWS * N), hash(other, ROWS * N);
    timed(launch);
}
