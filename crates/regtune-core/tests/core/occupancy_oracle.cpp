// Answers occupancy questions with NVIDIA's cuda_occupancy.h. Both are arrays of ints, on standard
// input and standard output.

#include <cstdio>
#include <cuda_occupancy.h>

struct Question {
  int major, minor, max_warps, registers_per_sm, registers_per_block;
  int shared_per_sm, shared_per_block, reserved;
  int threads, registers, shared, barriers, carveout;
};

int main() {
  Question q;
  while (std::fread(&q, sizeof q, 1, stdin) == 1) {
    cudaOccDeviceProp device;
    device.computeMajor = q.major;
    device.computeMinor = q.minor;
    device.maxThreadsPerBlock = 1024;
    device.maxThreadsPerMultiprocessor = 32 * q.max_warps;
    device.regsPerBlock = q.registers_per_block;
    device.regsPerMultiprocessor = q.registers_per_sm;
    device.warpSize = 32;
    device.sharedMemPerBlock = 48 * 1024;
    device.sharedMemPerMultiprocessor = q.shared_per_sm;
    device.sharedMemPerBlockOptin = q.shared_per_block;
    device.reservedSharedMemPerBlock = q.reserved;
    device.numSms = 1;

    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024;
    kernel.numRegs = q.registers;
    kernel.numBlockBarriers = q.barriers;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    kernel.maxDynamicSharedSizeBytes = q.shared;

    cudaOccDeviceState state;
    state.carveoutConfig = static_cast<cudaOccCarveoutConfig>(q.carveout);

    cudaOccResult r = {};
    int status = cudaOccMaxActiveBlocksPerMultiprocessor(&r, &device, &kernel, &state, q.threads, q.shared);
    int answer[] = {status == CUDA_OCC_SUCCESS, r.activeBlocksPerMultiprocessor, r.blockLimitRegs,
                    r.blockLimitSharedMem, r.blockLimitWarps, r.blockLimitBlocks, r.blockLimitBarriers};
    std::fwrite(answer, sizeof answer, 1, stdout);
  }
}
