// A lambda under Thrust, whose loop gains from unrolling.
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <thrust/execution_policy.h>
#include <thrust/transform.h>
#include <vector>

void blend(unsigned *out, const unsigned *in, int length) {
    thrust::transform(thrust::device, out, out + 1024, out, [=] __device__(unsigned own) {
        unsigned sum = 0;
#pragma unroll 1
        for (int k = 0; k < length; ++k) sum += in[k * 1024 + own % 1024];
        return own + sum;
    });
}

int main(int argc, char **argv) {
    const int n = argc > 1 ? atoi(argv[1]) : 1 << 23;
    std::vector<unsigned> host(n);
    std::iota(host.begin(), host.end(), 0);
    unsigned *in, *out;
    cudaMalloc(&in, 4 * n), cudaMalloc(&out, 4 * 1024);
    cudaMemcpy(in, host.data(), 4 * n, cudaMemcpyHostToDevice);
    cudaMemcpy(out, in, 4 * 1024, cudaMemcpyDeviceToDevice);
    for (int step = 0; step < 10; ++step) blend(out, in, n / 8192);
    cudaMemcpy(host.data(), out, 4 * 1024, cudaMemcpyDeviceToHost);
    printf("checksum %u\n", std::accumulate(host.begin(), host.begin() + 1024, 0u));
}
