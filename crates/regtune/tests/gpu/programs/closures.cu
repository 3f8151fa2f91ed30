// Lambdas under one launcher, whose block of one warp suits only some of them.
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

template <class Body> __global__ void for_each_kernel(int n, Body body) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) body(i);
}

template <class Body> void for_each(int n, Body body) {
    for_each_kernel<<<(n + 31) / 32, 32>>>(n, body);
}

void scale(unsigned *out, const unsigned *in, int n) {
    for_each(n, [=] __device__(int i) { out[i] = 3 * in[i] + 1; });
}

void gather(unsigned *out, const unsigned *in, int rows, int length) {
    for_each(rows, [=] __device__(int row) {
        unsigned sum = 0;
#pragma unroll 1
        for (int k = 0; k < length; ++k) sum += in[k * rows + row];
        out[row] += sum;
    });
}

void touch(unsigned *out) {
    for_each(7, [=] __device__(int i) { out[i] += i; });
}

int main(int argc, char **argv) {
    const int n = argc > 1 ? atoi(argv[1]) : 1 << 23;
    std::vector<unsigned> host(n);
    std::iota(host.begin(), host.end(), 0);
    unsigned *in, *out;
    cudaMalloc(&in, 4 * n), cudaMalloc(&out, 4 * n);
    cudaMemcpy(in, host.data(), 4 * n, cudaMemcpyHostToDevice);
    for (int step = 0; step < 10; ++step) {
        scale(out, in, n);
        gather(out, in, 1024, n / 8192);
        touch(out);
    }
    cudaMemcpy(host.data(), out, 4 * n, cudaMemcpyDeviceToHost);
    printf("checksum %u\n", std::accumulate(host.begin(), host.end(), 0u));
}
