// The kernels on which the thresholds and the costs of instructions may be adjusted. See limits.py.

#include "harness.cuh"

KERNEL copy(const float4 *in, float4 *out) { out[thread_index()] = in[thread_index()]; }

KERNEL triad(const double *a, const double *b, double *out) {
    const int i = thread_index();
    out[i] = a[i] + 3 * b[i];
}

KERNEL strided_read(const float *in, float *out) { out[thread_index()] = in[16 * thread_index()]; }

KERNEL strided_update(float *values) { values[8 * thread_index()] += 1; }

KERNEL gather(const float *table, float *out, unsigned mask) {
    out[thread_index()] = table[scrambled(thread_index()) >> 4 & mask];
}

KERNEL cached_gather(const float *table, float *out, unsigned mask) {
    float sum = 0;
    for (int k = 0; k < 16; ++k) sum += table[scrambled(16 * thread_index() + k) >> 4 & mask];
    out[thread_index()] = sum;
}

KERNEL plain_transpose(const float *in, float *out, int n) {
    const int x = thread_index(), y = blockIdx.y * blockDim.y + threadIdx.y;
    out[x * n + y] = in[y * n + x];
}

KERNEL conflicted_transpose(const float *in, float *out, int n) {
    __shared__ float tile[32][32];
    for (int y = threadIdx.y; y < 32; y += 8) tile[y][threadIdx.x] = in[(32 * blockIdx.y + y) * n + thread_index()];
    __syncthreads();
    for (int y = threadIdx.y; y < 32; y += 8) out[(32 * blockIdx.x + y) * n + 32 * blockIdx.y + threadIdx.x] = tile[threadIdx.x][y];
}

KERNEL five_points(const double *in, double *out, int n, int rows) {
    const int x = thread_index(), y = blockIdx.y * blockDim.y + threadIdx.y, i = y * n + x;
    if (x > 0 && y > 0 && x < n - 1 && y < rows - 1) out[i] = 0.2 * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

KERNEL narrow_blocks(const float *in, float *out, int n) {
    const int i = (blockIdx.y * blockDim.y + threadIdx.y) * n + thread_index();
    out[i] = 2 * in[i];
}

__device__ void multiply(const float *a, const float *b, float *c, int n) {
    const int x = thread_index(), y = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += a[y * n + k] * b[k * n + x];
    c[y * n + x] = sum;
}

KERNEL plain_product(const float *a, const float *b, float *c, int n) { multiply(a, b, c, n); }

// These two run so long that regtune samples their counts.
KERNEL long_product(const float *a, const float *b, float *c, int n) { multiply(a, b, c, n); }

KERNEL long_rereads(const float4 *in, float *out, int n, int passes) {
    float sum = 0;
    for (int pass = 0; pass < passes; ++pass)
        for (int i = thread_index(); i < n; i += gridDim.x * blockDim.x) sum += in[i].x * in[i].y + in[i].z * in[i].w * pass;
    out[thread_index()] = sum;
}

KERNEL tiled_product(const float *a, const float *b, float *c, int n) {
    __shared__ float left[32][32], right[32][32];
    const int tx = threadIdx.x, ty = threadIdx.y, x = thread_index(), y = 32 * blockIdx.y + ty;
    float sum = 0;
    for (int start = 0; start < n; start += 32) {
        left[ty][tx] = a[y * n + start + tx];
        right[ty][tx] = b[(start + ty) * n + x];
        __syncthreads();
        for (int k = 0; k < 32; ++k) sum += left[ty][k] * right[k][tx];
        __syncthreads();
    }
    c[y * n + x] = sum;
}

KERNEL row_sums(const float *matrix, float *out, int columns) {
    float sum = 0;
    for (int k = 0; k < columns; ++k) sum += matrix[thread_index() * columns + k];
    out[thread_index()] = sum;
}

KERNEL polynomial(float *values, int degree) {
    const float x = values[thread_index()] * 0.4f;
    float sum = 0;
    for (int k = 0; k < degree; ++k) sum = sum * x + 0.5f;
    values[thread_index()] = sum;
}

KERNEL double_divisions(double *values, int steps) {
    const double x = values[thread_index()];
    double root = x + 5;
    for (int k = 0; k < steps; ++k) root = 0.5 * (root + (x + k) / root);
    values[thread_index()] = root;
}

KERNEL fast_sines(float *values, int terms) {
    const float x = values[thread_index()];
    float sum = 0;
    for (int k = 0; k < terms; ++k) sum += __sinf(sum + x);
    values[thread_index()] = sum;
}

KERNEL hashes(unsigned *values, int rounds) {
    unsigned value = values[thread_index()] + thread_index();
    for (int k = 0; k < rounds; ++k) value ^= value << 13, value ^= value >> 17, value ^= value << 5;
    values[thread_index()] = value;
}

KERNEL gravity(const float4 *bodies, float4 *forces, int n) {
    __shared__ float4 tile[256];
    const float4 own = bodies[thread_index() % n];
    float4 force = {};
    for (int start = 0; start < n; start += 256) {
        tile[threadIdx.x] = bodies[start + threadIdx.x];
        __syncthreads();
        for (int k = 0; k < 256; ++k) {
            const float dx = tile[k].x - own.x, dy = tile[k].y - own.y, dz = tile[k].z - own.z;
            const float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f), pull = tile[k].w * inverse * inverse * inverse;
            force.x += dx * pull, force.y += dy * pull, force.z += dz * pull;
        }
        __syncthreads();
    }
    forces[thread_index()] = force;
}

KERNEL tree_sum(const float *in, float *out) {
    __shared__ float sums[256];
    sums[threadIdx.x] = in[thread_index()];
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0) out[blockIdx.x] = sums[0];
}

KERNEL one_counter(unsigned *counter) { atomicMax(counter + threadIdx.x % 2, scrambled(thread_index())); }

// Its dynamic shared memory leaves room for few warps.
KERNEL starved_copy(const float *in, float *out) { out[thread_index()] = in[thread_index()] + 1; }

KERNEL few_blocks(const float *in, float *out, int n) {
    for (int i = thread_index(); i < n; i += gridDim.x * blockDim.x) out[i] = in[i] + 1;
}

KERNEL tiny(float *values) { values[thread_index()] += 1; }

int main() {
    const int n = 8192;
    const dim3 tile(32, 8);
    set_up_nothing<<<1, 32>>>();
    { Floats in(64 * M), out(64 * M); copy<<<16 * M / 256, 256>>>((float4 *)in.data, (float4 *)out.data); }
    { Doubles a(16 * M), b(16 * M), out(16 * M); triad<<<16 * M / 256, 256>>>(a, b, out); }
    { Floats in(64 * M), out(4 * M); strided_read<<<4 * M / 256, 256>>>(in, out); }
    { Floats values(64 * M); strided_update<<<8 * M / 256, 256>>>(values); }
    { Floats table(64 * M), out(4 * M); gather<<<4 * M / 256, 256>>>(table, out, 64 * M - 1); }
    { Floats table(2 * M), out(M); cached_gather<<<M / 256, 256>>>(table, out, 2 * M - 1); }
    { Floats in(16 * M), out(16 * M); plain_transpose<<<dim3(128, 512), tile>>>(in, out, 4096); }
    { Floats in(16 * M), out(16 * M); conflicted_transpose<<<dim3(128, 128), tile>>>(in, out, 4096); }
    { Doubles in(32 * M), out(32 * M); five_points<<<dim3(n / 32, 512), tile>>>(in, out, n, 4096); }
    { Floats in(16 * M), out(16 * M); narrow_blocks<<<dim3(256, 2048), dim3(16, 2)>>>(in, out, 4096); }
    { Floats a(M), b(M), c(M); plain_product<<<dim3(32, 128), tile>>>(a, b, c, 1024); }
    { Floats a(9 * M), b(9 * M), c(9 * M); long_product<<<dim3(96, 384), tile>>>(a, b, c, 3072); }
    { Floats in(64 * M), out(M); long_rereads<<<1056, 256>>>((float4 *)in.data, out, 16 * M, 32); }
    { Floats a(M), b(M), c(M); tiled_product<<<dim3(32, 32), dim3(32, 32)>>>(a, b, c, 1024); }
    { Floats matrix(32 * M), out(M / 2); row_sums<<<M / 512, 256>>>(matrix, out, 64); }
    { Floats values(4 * M); polynomial<<<4 * M / 256, 256>>>(values, 1024); }
    { Doubles values(2 * M); double_divisions<<<2 * M / 256, 256>>>(values, 100); }
    { Floats values(2 * M); fast_sines<<<2 * M / 256, 256>>>(values, 256); }
    { Words values(2 * M); hashes<<<2 * M / 256, 256>>>(values, 256); }
    { Floats bodies(4096), forces(2 * M); gravity<<<M / 512, 256>>>((float4 *)bodies.data, (float4 *)forces.data, 1024); }
    { Floats in(16 * M), out(M / 16); tree_sum<<<16 * M / 256, 256>>>(in, out); }
    { Words counter(2); one_counter<<<M / 1024, 256>>>(counter); }
    { Floats in(16 * M), out(16 * M); starved_copy<<<16 * M / 128, 128, 48 << 10>>>(in, out); }
    { Floats in(4 * M), out(4 * M); few_blocks<<<16, 256>>>(in, out, 4 * M); }
    { Floats values(1024); tiny<<<4, 256>>>(values); }
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
}
