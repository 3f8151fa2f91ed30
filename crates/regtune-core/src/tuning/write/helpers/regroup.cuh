struct Launch { dim3 grid, block; };

// The same threads in blocks of shape `to`, if the launch has blocks of shape `from`. Threads are added only
// beyond the kernel's own bounds checks: x, y and z, where 0 means none. Otherwise the launch stays as it is.
template <class Kernel> Launch regroup(Kernel *kernel, int target, dim3 grid, dim3 block, dim3 from, dim3 to,
                                       long long x = 0, long long y = 0, long long z = 0) {
    const Launch old = {grid, block};
    if (block.x != from.x || block.y != from.y || block.z != from.z) return old;
    const long long threads[] = {1LL * grid.x * from.x, 1LL * grid.y * from.y, 1LL * grid.z * from.z};
    const long long size[] = {to.x, to.y, to.z}, bound[] = {x, y, z};
    long long blocks[3];
    for (int i = 0; i < 3; ++i) {
        blocks[i] = (threads[i] + size[i] - 1) / size[i];
        if (threads[i] % size[i] != 0 && (bound[i] <= 0 || bound[i] > threads[i])) return old;
        if (blocks[i] * size[i] > 0x7fff0000 || (i > 0 && blocks[i] > 65535)) return old;
    }
    grid = dim3(unsigned(blocks[0]), unsigned(blocks[1]), unsigned(blocks[2]));
    return runs_tuned_code(kernel, target, to) ? Launch{grid, to} : old;
}
