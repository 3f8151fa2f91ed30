// The same, to the block that `Body` asks for. The launches of other lambdas and functors stay as they are.
template <class Body, class Kernel, class... Limits>
Launch regroup_for(Kernel *kernel, int target, dim3 grid, dim3 block, dim3 from, Limits... limits) {
    using to = typename settings_of<Body>::block;
    if (to::x == 0) return {grid, block};
    return regroup(kernel, target, grid, block, from, dim3(to::x, to::y, to::z), limits...);
}
