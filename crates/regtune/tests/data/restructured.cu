#include "regtune_helpers.cuh"
constexpr int DOTS_TILE = 16;  // values of a row that are fetched at once
constexpr int DOTS_CELLS = 4;  // neighbouring cells along y: each thread does the work of this many

// Does the work of CELLS cells side by side, from number `first` along y on.
// Unless all of them have work, it does nothing and returns false.
template <int CELLS>
static __device__ __forceinline__ bool dots_cells(float *out, const float *in, int n, unsigned first) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y[CELLS];
    #pragma unroll
    for (int cell = 0; cell < CELLS; ++cell) {
        y[cell] = first + cell;
        if (x >= n || y[cell] >= n) return false;
    }
    float sum[CELLS];
    #pragma unroll
    for (int cell = 0; cell < CELLS; ++cell) {
        sum[cell] = 0;
    }
    {
        int k = 0;
        while (k < n && n - k >= DOTS_TILE) {
            const auto in_row = regtune::stage<DOTS_TILE, 8, 0>(&in[x * n + k]);
            #pragma unroll
            for (int step = 0; step < DOTS_TILE; ++step, ++k) {
                #pragma unroll
                for (int cell = 0; cell < CELLS; ++cell) {
                    sum[cell] += in_row[step] * in[y[cell] * n + k];
                }
            }
        }
        for (; k < n; ++k) {
            #pragma unroll
            for (int cell = 0; cell < CELLS; ++cell) {
                sum[cell] += in[x * n + k] * in[y[cell] * n + k];
            }
        }
    }  // In order.
    #pragma unroll
    for (int cell = 0; cell < CELLS; ++cell) {
        out[y[cell] * n + x] = sum[cell];
    }
    return true;
}

// Tuned by regtune on a GPU.
__global__ void dots(float *out, const float *in, int n, unsigned blocks_y) {
    const unsigned first = (blockIdx.y * blockDim.y + threadIdx.y) * DOTS_CELLS;
    if (first + DOTS_CELLS <= blocks_y * blockDim.y && dots_cells<DOTS_CELLS>(out, in, n, first)) return;
    // At an edge, one at a time.
    #pragma unroll 1
    for (unsigned cell = first; cell < first + DOTS_CELLS && cell < blocks_y * blockDim.y; ++cell) {
        dots_cells<1>(out, in, n, cell);
    }
}
void run(float *out, float *in, int n) { const dim3 dots_grid = dim3(n, n); dots<<<regtune::merged(dots_grid, 'y', DOTS_CELLS), dim3(16, 16)>>>(out, in, n, dots_grid.y); }
