// Kernels whose threads can be regrouped, and near twins whose threads cannot.

#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define LAUNCH(kernel) kernel<<<6, 256>>>(data, n)

__global__ void guarded(float *data, int n) {
    const int i = INDEX;
    if (i < n) data[i] *= 2;
}
__global__ void offset_guard(float *data, int n) {
    const int i = INDEX + 2;
    if (i > n - 2) return;
    data[i] *= 2;
}
__global__ void square(float *data, int n) {
    const int x = INDEX, y = threadIdx.y + blockDim.y * blockIdx.y;
    if (x < n && y < n) data[y * n + x] *= 2;
}
__global__ void unguarded(float *data, int n) { data[INDEX] += n; }
__global__ void wide_index(float *data, int n) { (data + size_t(blockDim.x) * blockIdx.x)[threadIdx.x] += n; }
__global__ void batched(float *data, int n) { data[blockIdx.y * n + INDEX] *= 2; }
__global__ void grid_stride(float *data, int n) {
    for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) data[i] *= 2;
}
__global__ void late_guard(float *data, int n) {
    atomicAdd(data, 1);
    if (INDEX < n) data[1 + INDEX] *= 2;
}
// Its bound is right, but the launch cannot evaluate it twice.
__global__ void counted(float *data, int n) {
    if (INDEX < n) data[INDEX] *= 2;
}

__global__ void built_in(float *data, int n) { data[blockIdx.x * 256 + threadIdx.x] += n; }
__global__ void per_block(float *data, int n) { data[INDEX] += data[n + blockIdx.x]; }
__global__ void lane_code(float *data, int n) { data[INDEX] += threadIdx.x % 64 + n; }
__device__ __noinline__ int place() { return threadIdx.x; }
__global__ void in_callee(float *data, int n) { data[INDEX] += place() + n; }
__global__ void shuffled(float *data, int n) { data[INDEX] = __shfl_down_sync(~0u, data[INDEX], n); }
__global__ void tiled(float *data, int n) {
    __shared__ float tile[256];
    tile[INDEX % 256] = data[INDEX];
    data[INDEX] = tile[n];
}
__global__ void signalling(volatile float *data, int n) { data[INDEX] = data[INDEX + n]; }
__global__ void by_macro(float *data, int n) { data[INDEX] += n; }
__global__ void overloaded(float *data, int n) { data[INDEX] += n; }
__global__ void overloaded(int *data, int n) { data[threadIdx.x] += n; }

void run(float *data, int n) {
    guarded<<<4, 310>>>(data, n);
    offset_guard<<<4, 310>>>(data, n);
    square<<<dim3(63, 63), dim3(16, 16)>>>(data, n);
    unguarded<<<4, 310>>>(data, n);
    wide_index<<<6, 256>>>(data, n);
    batched<<<dim3(6, 5), 256>>>(data, n);
    grid_stride<<<4, 310>>>(data, n);
    late_guard<<<4, 310>>>(data, n);
    counted<<<4, 310>>>(data, n++);
    LAUNCH(by_macro);
    overloaded<<<6, 256>>>(data, n);
}
