// The same range with another tile, which becomes the block. Further dimensions get 1.
template <class Policy> Policy with_tile(const Policy &policy, unsigned x, unsigned y, unsigned z) {
    if (!allows_block<Policy>(x * y * z)) return policy;
    typename Policy::tile_type tile;
    for (int axis = 0; axis < Policy::rank; ++axis) tile[axis] = axis == 0 ? x : axis == 1 ? y : axis == 2 ? z : 1;
    return Policy(policy.space(), policy.m_lower, policy.m_upper, tile);
}
template <unsigned X, unsigned Y, unsigned Z = 1, class Policy> Policy tiled(const Policy &policy) {
    return with_tile(policy, X, Y, Z);
}
