// A build whose sizes are all multiples of the block may leave the bounds check out.
#include "common.h"
#ifndef GUARDED
#define GUARDED 1
#endif
__global__ void add(float *data, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (GUARDED && i >= n) return;
    data[i] += 1;
}
int main(int argc, char **) {
    const int room = 1 << 22, n = argc > 1 ? room - 32 : room;
    auto data = filled<float>(room);
    timed([&] { add<<<n / 32, 32>>>(data, n); });
    hash(data, room);
}
