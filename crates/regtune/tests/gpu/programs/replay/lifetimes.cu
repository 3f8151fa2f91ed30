// The primary context ends with its last release and starts again. Then a launch gets an L2 access window from
// its stream, and another its memory from a graph that is launched anew each time. Link with -lcuda.
#include <cstdio>
#include <cuda.h>
#define KERNEL(name) __global__ void name(float *a) { a[blockIdx.x * 256 + threadIdx.x] += 1; }
KERNEL(first_life) KERNEL(second_life) KERNEL(windowed) KERNEL(reallocated)
const int bytes = 4096 * 1024;

void one_life(const void *symbol) {
    CUcontext context;
    CUkernel kernel;
    CUfunction function;
    CUdeviceptr a;
    cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context);
    cudaGetKernel(&kernel, symbol), cuKernelGetFunction(&function, kernel);
    cuMemAlloc(&a, bytes), cuMemsetD8(a, 0, bytes);
    void *arguments[] = {&a};
    for (int i = 0; i < 20; i++) {
        cuLaunchKernel(function, 4096, 1, 1, 256, 1, 1, 0, nullptr, arguments, nullptr);
        cuDevicePrimaryCtxRetain(&context, 0), cuDevicePrimaryCtxRelease(0);
    }
    cuCtxSynchronize(), cuDevicePrimaryCtxRelease(0);
}

int main() {
    cuInit(0);
    one_life((void *)first_life), one_life((void *)second_life);

    float *a, *b;
    cudaStream_t stream;
    cudaSetDevice(0), cudaStreamCreate(&stream), cudaMalloc(&a, bytes), cudaMemset(a, 0, bytes);
    cudaGraph_t graph;
    cudaGraphExec_t allocate;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaMallocAsync(&b, bytes, stream), cudaMemsetAsync(b, 0, bytes, stream);
    cudaStreamEndCapture(stream, &graph), cudaGraphInstantiate(&allocate, graph);
    for (int i = 0; i < 20; i++) cudaGraphLaunch(allocate, stream), reallocated<<<4096, 256, 0, stream>>>(b), cudaFreeAsync(b, stream);

    cudaStreamAttrValue value = {};
    value.accessPolicyWindow = {a, bytes, 1, cudaAccessPropertyPersisting, cudaAccessPropertyStreaming};
    cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, bytes), cudaStreamSetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &value);
    for (int i = 0; i < 20; i++) windowed<<<4096, 256, 0, stream>>>(a);
    printf("%s %s\n", cudaGetErrorName(cudaGetLastError()), cudaGetErrorName(cudaDeviceSynchronize()));
}
