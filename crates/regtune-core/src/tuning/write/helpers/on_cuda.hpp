// The helpers for Kokkos change only policies that run on its CUDA back end.
template <class Policy> constexpr bool on_cuda() {
#ifdef KOKKOS_ENABLE_CUDA
    if constexpr (std::is_integral_v<Policy>) return std::is_same_v<Kokkos::DefaultExecutionSpace, Kokkos::Cuda>;
    else return std::is_same_v<typename Policy::execution_space, Kokkos::Cuda>;
#else
    return false;
#endif
}
template <class Policy> bool allows_block(unsigned threads) {
    return on_cuda<Policy>() && (Policy::launch_bounds::maxTperB == 0 || threads <= Policy::launch_bounds::maxTperB);
}
