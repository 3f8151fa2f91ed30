// Kernels that get their memory, or are launched, in every way that the runtime offers.

#include "pressure.cuh"

#include <cooperative_groups.h>
#include <thread>

#define PLAIN_KERNEL(name)                              \
    __global__ void name(const float *in, float *out) { \
        out[thread_index() % N] = pressure(in, thread_index() % N); \
    }

PLAIN_KERNEL(on_managed)
PLAIN_KERNEL(on_pitched)
PLAIN_KERNEL(on_pool)
PLAIN_KERNEL(on_host)
PLAIN_KERNEL(from_thread)
PLAIN_KERNEL(from_graph)
PLAIN_KERNEL(three_shapes)

__global__ void through_pointers(float *const *table) { table[1][thread_index()] = pressure(table[0], thread_index()); }

__global__ void cooperative(const float *in, float *middle, float *out) {
    const int i = thread_index();
    middle[i] = pressure(in, i);
    cooperative_groups::this_grid().sync();
    out[i] = middle[N - 1 - i];
}

__global__ void large_shared(const float *in, float *out) {
    extern __shared__ float tile[];
    tile[50 * threadIdx.x] = pressure(in, thread_index());
    __syncthreads();
    out[thread_index()] = tile[50 * (THREADS - 1 - threadIdx.x)];
}

__global__ void textured(cudaTextureObject_t texture, const float *in, float *out) {
    out[thread_index()] = pressure(in, thread_index()) + tex1Dfetch<float>(texture, thread_index());
}

int main() {
    const size_t bytes = N * sizeof(float);
    float *in = to_device(ramp()), *middle = to_device(ramp()), *out = to_device(ramp());
    float *managed, *pitched, *pooled, *host;
    size_t pitch;
    cudaStream_t stream;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaFree(to_device(ramp())));
    check(cudaMallocManaged(&managed, bytes));
    check(cudaMallocPitch(&pitched, &pitch, 1000, bytes / 1000 + 1));
    check(cudaMallocAsync(&pooled, bytes, stream));
    check(cudaMallocHost(&host, bytes));
    float **table = to_device(std::vector<float *>{in, middle});

    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {in, cudaCreateChannelDesc<float>(), bytes};
    cudaTextureDesc sampling = {};
    cudaTextureObject_t texture;
    check(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));

    cudaGraph_t graph;
    cudaGraphExec_t executable;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    from_graph<<<BLOCKS, THREADS, 0, stream>>>(in, out);
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&executable, graph));

    const int shared_bytes = 50 * THREADS * sizeof(float);
    check(cudaFuncSetAttribute(large_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
    for (int step = 0; step < 6; ++step) {
        on_managed<<<BLOCKS, THREADS>>>(in, managed);
        on_pitched<<<BLOCKS, THREADS>>>(in, pitched);
        on_pool<<<BLOCKS, THREADS, 0, stream>>>(in, pooled);
        on_host<<<BLOCKS, THREADS>>>(in, host);
        through_pointers<<<BLOCKS, THREADS>>>(table);
        std::thread([&] { from_thread<<<BLOCKS, THREADS>>>(in, out); }).join();
        void *arguments[] = {&in, &middle, &out};
        check(cudaLaunchCooperativeKernel((void *)cooperative, BLOCKS, THREADS, arguments));
        large_shared<<<BLOCKS, THREADS, shared_bytes>>>(in, out);
        textured<<<BLOCKS, THREADS>>>(texture, in, out);
        three_shapes<<<40 * BLOCKS, THREADS>>>(in, out);
        three_shapes<<<30 * BLOCKS, THREADS>>>(in, out);
        check(cudaDeviceSynchronize());
        check(cudaGraphLaunch(executable, stream));
        check(cudaDeviceSynchronize());
    }
    three_shapes<<<1, 512>>>(in, out);
    check(cudaGetLastError());
    print_checksum(out, N);
}
