#if defined(__CUDACC__) && !defined(TUNED_LAUNCH_HELPERS)
#define TUNED_LAUNCH_HELPERS
// Turns a launch with blocks of shape `from` into one with blocks of shape `to` and the same global
// thread indices, or leaves it alone. It adds threads only if they lie beyond the kernel's own
// bounds checks: x, y and z, where 0 means none.
inline void regroup_threads(dim3 &grid, dim3 &block, dim3 from, dim3 to, long long x = 0, long long y = 0, long long z = 0) {
    if (block.x != from.x || block.y != from.y || block.z != from.z) return;
    const long long threads[] = {1LL * grid.x * from.x, 1LL * grid.y * from.y, 1LL * grid.z * from.z};
    const long long size[] = {to.x, to.y, to.z}, bound[] = {x, y, z};
    long long blocks[3];
    for (int i = 0; i < 3; ++i) {
        blocks[i] = (threads[i] + size[i] - 1) / size[i];
        if (threads[i] % size[i] != 0 && (bound[i] <= 0 || bound[i] > threads[i])) return;
        if (blocks[i] * size[i] > 0x7fff0000 || (i > 0 && blocks[i] > 65535)) return;
    }
    grid = dim3(unsigned(blocks[0]), unsigned(blocks[1]), unsigned(blocks[2]));
    block = to;
}
#endif
