// Results that leave through wmma.store, a bulk copy or a tensor map. Each launch writes what is there already.
// All tensors lie in one allocation, as those of a framework do. Link with -lcuda.
#include <cstdio>
#include <cuda.h>
#include <mma.h>
using namespace nvcuda::wmma;
constexpr int N = 256;

__global__ void product(const half *a, float *c, bool adds) {
    fragment<matrix_a, 32, 8, 16, half, row_major> left;
    fragment<matrix_b, 32, 8, 16, half, col_major> right;
    fragment<accumulator, 32, 8, 16, float> sum;
    c += blockIdx.y * 32 * N + blockIdx.x * 8;
    if (adds) load_matrix_sync(sum, c, N, mem_row_major);
    else fill_fragment(sum, 0);
    for (int k = 0; k < N; k += 16) {
        load_matrix_sync(left, a + blockIdx.y * 32 * N + k, N);
        load_matrix_sync(right, a + blockIdx.x * 8 * N + k, N);
        mma_sync(sum, left, right, sum);
    }
    store_matrix_sync(c, sum, N, mem_row_major);
}

__device__ unsigned filled_row(const int *places, const float *in) {
    __shared__ alignas(128) float row[N];
    row[threadIdx.x] = in[blockIdx.x * N + __ldg(places + threadIdx.x)] + 1;
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    return __cvta_generic_to_shared(row);
}

__global__ void bulk_copy(const int *places, const float *in, float *out) {
    const unsigned row = filled_row(places, in);
    if (threadIdx.x == 0)
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                     ::"l"(out + blockIdx.x * N), "r"(row) : "memory");
}

__global__ void in_arena(const int *places, const float *in, const __grid_constant__ CUtensorMap out) {
    const unsigned row = filled_row(places, in);
    if (threadIdx.x == 0)
        asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3]; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                     ::"l"(&out), "r"(0), "r"(blockIdx.x), "r"(row) : "memory");
}

int main(int argc, char **) {
    float *arena;
    cudaMalloc(&arena, 4 * 7 * N * N), cudaMemset(arena, 0x3c, 4 * 6 * N * N), cudaMemset(arena + 6 * N * N, 0, 4 * N * N);
    const auto part = [&](int number) { return arena + number * N * N; };
    CUtensorMap map;
    cuuint64_t size[] = {N, N}, stride[] = {4 * N};
    cuuint32_t box[] = {N, 1}, step[] = {1, 1};
    cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, part(3), size, stride, box, step, CU_TENSOR_MAP_INTERLEAVE_NONE,
                           CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    for (int i = 0; i < 20; i++) {
        product<<<dim3(N / 8, N / 32), 32>>>((half *)part(0), part(1), argc > 1);
        bulk_copy<<<N, N>>>((int *)part(6), part(5), part(2));
        in_arena<<<N, N>>>((int *)part(6), part(5), map);
    }
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
