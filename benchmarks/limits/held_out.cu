// Nothing may be adjusted on these kernels. See limits.py.

#include "harness.cuh"

KERNEL fill(double2 *out, double value) { out[thread_index()] = {value, -value}; }

KERNEL dot_product(const float4 *a, const float4 *b, float *out, int n) {
    float sum = 0;
    for (int i = thread_index(); i < n; i += gridDim.x * blockDim.x) {
        const float4 x = a[i], y = b[i];
        sum += x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w;
    }
    for (int lanes = 16; lanes; lanes /= 2) sum += __shfl_down_sync(~0u, sum, lanes);
    if (threadIdx.x % 32 == 0) out[thread_index() / 32] = sum;
}

struct Particle {
    float position[3], velocity[3], mass, charge;
};

KERNEL move_particles(Particle *particles, float step) {
    Particle &own = particles[thread_index()];
    for (int k = 0; k < 3; ++k) own.position[k] += step * own.velocity[k];
}

KERNEL padded_transpose(const double *in, double *out, int n) {
    __shared__ double tile[32][33];
    for (int y = threadIdx.y; y < 32; y += 8) tile[y][threadIdx.x] = in[(32 * blockIdx.y + y) * n + thread_index()];
    __syncthreads();
    for (int y = threadIdx.y; y < 32; y += 8) out[(32 * blockIdx.x + y) * n + 32 * blockIdx.y + threadIdx.x] = tile[threadIdx.x][y];
}

KERNEL seven_points(const double *in, double *out, int n) {
    const int x = thread_index(), y = blockIdx.y * blockDim.y + threadIdx.y, z = blockIdx.z + 1, i = (z * n + y) * n + x;
    if (x == 0 || y == 0 || x == n - 1 || y == n - 1) return;
    out[i] = in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n] - 6 * in[i];
}

KERNEL banded_product(const double *values, const double *x, double *y, int rows) {
    const int row = thread_index();
    double sum = 0;
    for (int k = 0; k < 16; ++k) sum += values[k * rows + row] * x[(row + 37 * k) & (rows - 1)];
    y[row] = sum;
}

KERNEL adam_step(float *weights, const float *gradients, float *first, float *second) {
    const int i = thread_index();
    const float gradient = gradients[i], mean = 0.9f * first[i] + 0.1f * gradient;
    const float square = 0.99f * second[i] + 0.02f * gradient * gradient;
    weights[i] -= 0.01f * mean / (sqrtf(square) + 1e-8f);
    first[i] = mean + 1, second[i] = square;
}

KERNEL scatter(unsigned *out, unsigned mask) { out[thread_index() * 40503u & mask] = thread_index(); }

KERNEL blur(const float *in, float *out, int n) {
    const int x = thread_index(), y = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int dy = 0; dy < 9; ++dy)
        for (int dx = 0; dx < 9; ++dx) sum += in[(y + dy) * (n + 32) + x + dx];
    out[y * n + x] = sum / 81;
}

KERNEL mandelbrot(unsigned *out, int n) {
    const int x = thread_index(), y = blockIdx.y * blockDim.y + threadIdx.y;
    const double re = 3.0 * x / n - 2, im = 3.0 * y / n - 1.5;
    double a = 0, b = 0;
    unsigned steps = 0;
    for (; steps < 256 && a * a + b * b < 4; ++steps) {
        const double next = a * a - b * b + re;
        b = 2 * a * b + im, a = next;
    }
    out[y * n + x] = steps;
}

KERNEL option_prices(const float *spots, float *out) {
    const float spot = spots[thread_index()];
    float sum = 0;
    for (int k = 1; k <= 16; ++k) {
        const float years = 0.1f * k, spread = 0.3f * sqrtf(years), d = (logf(spot / 1.4f) + 0.07f * years) / spread;
        sum += spot * normcdff(d) - 1.4f * expf(-0.02f * years) * normcdff(d - spread);
    }
    out[thread_index()] = sum;
}

KERNEL modular_powers(unsigned *values, unsigned modulus) {
    unsigned value = thread_index() % modulus;
    for (int k = 0; k < 128; ++k) value = (value * value + k) % modulus;
    values[thread_index()] = value;
}

KERNEL register_product(const float *a, const float *b, float *c, int n) {
    __shared__ float left[16][64], right[16][64];
    const int tx = threadIdx.x % 16, ty = threadIdx.x / 16;
    float sums[4][4] = {};
    for (int start = 0; start < 256; start += 16) {
        for (int i = threadIdx.x; i < 1024; i += 256) {
            left[i / 64][i % 64] = a[(start + i / 64) * n + 64 * blockIdx.y + i % 64];
            right[i / 64][i % 64] = b[(start + i / 64) * n + 64 * blockIdx.x + i % 64];
        }
        __syncthreads();
        for (int k = 0; k < 16; ++k)
            for (int i = 0; i < 4; ++i)
                for (int j = 0; j < 4; ++j) sums[i][j] += left[k][4 * ty + i] * right[k][4 * tx + j];
        __syncthreads();
    }
    for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) c[(64 * blockIdx.y + 4 * ty + i) * n + 64 * blockIdx.x + 4 * tx + j] = sums[i][j];
}

KERNEL table_walk(unsigned *values, int steps) {
    __shared__ unsigned table[4096];
    for (int i = threadIdx.x; i < 4096; i += 256) table[i] = scrambled(i + 1) >> 8;
    __syncthreads();
    unsigned at = thread_index();
    for (int k = 0; k < steps; ++k) at += table[at % 4096];
    values[thread_index()] = at;
}

KERNEL shared_filter(const float *in, float *out, int taps) {
    __shared__ float window[512];
    window[threadIdx.x] = in[thread_index()], window[256 + threadIdx.x] = in[thread_index() + 256];
    __syncthreads();
    float sum = 0;
    for (int k = 0; k < taps; ++k) sum += window[threadIdx.x + k];
    out[thread_index()] = sum;
}

KERNEL byte_copy(const unsigned char *in, unsigned char *out) { out[thread_index()] = ~in[thread_index()]; }

// Its dynamic shared memory leaves room for few warps.
KERNEL serial_logarithms(double *values) {
    double value = values[thread_index()];
    for (int k = 0; k < 16; ++k) value = log(value + 2);
    values[thread_index()] = value;
}

KERNEL column_scan(const float *in, float *out, int columns, int rows) {
    float sum = 0;
    for (int row = 0; row < rows; ++row) out[row * columns + thread_index()] = sum += in[row * columns + thread_index()];
}

KERNEL one_block_sort(unsigned *out) {
    __shared__ unsigned keys[1024];
    keys[threadIdx.x] = scrambled(threadIdx.x);
    for (int round = 0; round < 1024; ++round) {
        __syncthreads();
        const int i = 2 * threadIdx.x + round % 2;
        if (i + 1 < 1024) {
            const unsigned a = keys[i], b = keys[i + 1];
            keys[i] = min(a, b), keys[i + 1] = max(a, b);
        }
    }
    __syncthreads();
    out[threadIdx.x] = keys[threadIdx.x];
}

KERNEL set_flag(unsigned *flag) { *flag = 7; }

int main() {
    const dim3 tile(32, 8);
    set_up_nothing<<<1, 32>>>();
    { Doubles out(32 * M); fill<<<16 * M / 256, 256>>>((double2 *)out.data, 7); }
    { Floats a(32 * M), b(32 * M), out(M); dot_product<<<4096, 256>>>((float4 *)a.data, (float4 *)b.data, out, 8 * M); }
    { Floats particles(64 * M); move_particles<<<8 * M / 256, 256>>>((Particle *)particles.data, 0.5f); }
    { Doubles in(16 * M), out(16 * M); padded_transpose<<<dim3(128, 128), tile>>>(in, out, 4096); }
    { Doubles in(16 * M), out(16 * M); seven_points<<<dim3(8, 32, 254), tile>>>(in, out, 256); }
    { Doubles values(32 * M), x(2 * M), y(2 * M); banded_product<<<2 * M / 256, 256>>>(values, x, y, 2 * M); }
    { Floats weights(16 * M), gradients(16 * M), first(16 * M), second(16 * M); adam_step<<<16 * M / 256, 256>>>(weights, gradients, first, second); }
    { Words out(4 * M); scatter<<<4 * M / 256, 256>>>(out, 4 * M - 1); }
    { Floats in(5 * M), out(4 * M); blur<<<dim3(64, 256), tile>>>(in, out, 2048); }
    { Words out(4 * M); mandelbrot<<<dim3(64, 256), tile>>>(out, 2048); }
    { Floats spots(2 * M), out(2 * M); option_prices<<<2 * M / 256, 256>>>(spots, out); }
    { Words values(2 * M); modular_powers<<<2 * M / 256, 256>>>(values, 65521); }
    { Floats a(M), b(M), c(16 * M); register_product<<<dim3(64, 64), 256>>>(a, b, c, 4096); }
    { Words values(M); table_walk<<<M / 256, 256>>>(values, 256); }
    { Floats in(5 * M), out(4 * M); shared_filter<<<4 * M / 256, 256>>>(in, out, 200); }
    { Words in(8 * M), out(8 * M); byte_copy<<<32 * M / 256, 256>>>((unsigned char *)in.data, (unsigned char *)out.data); }
    { Doubles values(M / 2); serial_logarithms<<<M / 64, 32, 48 << 10>>>(values); }
    { Floats in(4 * M), out(4 * M); column_scan<<<32, 128>>>(in, out, 4096, 1024); }
    { Words out(1024); one_block_sort<<<1, 1024>>>(out); }
    { Words flag(1); set_flag<<<1, 1>>>(flag); }
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
}
