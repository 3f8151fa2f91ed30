// Prints the driver's occupancy for kernels of many sizes, one launch configuration a line:
// kernel, registers, static shared, threads, dynamic shared, carve-out (-1 for none), blocks per SM.

#include <cstdio>
#include <cstdlib>

template <int LIVE, int SHARED, int LAST_BARRIER> __device__ void work(float *data) {
  float live[LIVE], sum = 0;
#pragma unroll
  for (int i = 0; i < LIVE; i++) live[i] = data[threadIdx.x + 1024 * i];
#pragma unroll 1
  for (int round = 0; round < (int)data[0]; round++) {
#pragma unroll
    for (int i = 0; i < LIVE; i++) live[i] = live[i] * live[(i + 1) % LIVE] + 1;
  }
#pragma unroll
  for (int i = 0; i < LIVE; i++) sum += live[i];
  if constexpr (SHARED > 0) {
    __shared__ float tile[SHARED / 4];
    tile[threadIdx.x] = sum;
    asm volatile("bar.sync %0;" ::"n"(LAST_BARRIER) : "memory");
    sum = tile[(int)data[1]];
  }
  data[threadIdx.x] = sum;
}

extern "C" {
__global__ void light(float *data) { work<2, 0, 0>(data); }
__global__ void medium(float *data) { work<44, 0, 0>(data); }
__global__ void heavy(float *data) { work<140, 0, 0>(data); }
__global__ void tiled(float *data) { work<20, 4100, 0>(data); }
__global__ void large_tile(float *data) { work<70, 40000, 0>(data); }
__global__ void many_barriers(float *data) { work<2, 4096, 6>(data); }
}

#define CHECK(call)                                                                                \
  if (cudaError_t error = (call)) {                                                                \
    std::fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error));                            \
    std::exit(1);                                                                                  \
  }

void report(const char *name, void (*kernel)(float *), const cudaDeviceProp &device) {
  cudaFuncAttributes used;
  CHECK(cudaFuncGetAttributes(&used, kernel));
  int most_dynamic = device.sharedMemPerBlockOptin - used.sharedSizeBytes;
  CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most_dynamic));
  const int carveouts[] = {-1, 0, 25, 50, 100};
  const int dynamic_sizes[] = {0, 1, 6272, 6273, 20000, most_dynamic / 2, most_dynamic};
  for (int carveout : carveouts) {
    if (carveout >= 0) {
      CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, carveout));
    }
    for (int dynamic : dynamic_sizes) {
      for (int threads = 16; threads <= 1024; threads += 16) {
        int blocks;
        CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, dynamic));
        std::printf("%s %d %zu %d %d %d %d\n", name, used.numRegs, used.sharedSizeBytes, threads,
                    dynamic, carveout, blocks);
      }
    }
  }
}

int main() {
  cudaDeviceProp device;
  CHECK(cudaGetDeviceProperties(&device, 0));
  std::printf("%d.%d\n", device.major, device.minor);
  report("light", light, device);
  report("medium", medium, device);
  report("heavy", heavy, device);
  report("tiled", tiled, device);
  report("large_tile", large_tile, device);
  report("many_barriers", many_barriers, device);
}
