// The next COLUMNS values of a row. Where a whole warp asks at once, it copies all its rows to shared memory
// with coalesced loads. Each of the first WARPS warps has room for that, and a TILE for each row of a loop.
template <int COLUMNS, int WARPS, int TILE, class T> __device__ __forceinline__ const T *stage(const T *row) {
#ifdef __CUDACC__
    __shared__ T tiles[WARPS][32][COLUMNS + 1];  // One more column keeps the lanes in different banks.
    const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x, all = ~0u;
    const unsigned warp = thread / 32, lane = thread % 32;
    if (warp < WARPS && __activemask() == all) {
        const long long bytes = (long long)row - __shfl_sync(all, (long long)row, 0), size = sizeof(T);
        const int offset = int(bytes / size);  // From the first lane's row.
        if (__all_sync(all, offset * size == bytes && __isGlobal(row))) {
            __syncwarp();
#pragma unroll
            for (unsigned i = 0; i < COLUMNS; ++i) {
                const unsigned owner = (i * 32 + lane) / COLUMNS, column = (i * 32 + lane) % COLUMNS;
                tiles[warp][owner][column] = (row - offset + column)[__shfl_sync(all, offset, owner)];
            }
            __syncwarp();
            return tiles[warp][lane];
        }
    }
#endif
    return row;
}
