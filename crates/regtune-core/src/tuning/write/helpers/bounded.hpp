constexpr bool is_built_for(unsigned sm) {
#ifdef __CUDA_ARCH_LIST__
    for (unsigned target : {__CUDA_ARCH_LIST__})
        if (target != sm * 10) return false;
    return true;
#else
    return false;
#endif
}
template <class Trait, template <class...> class Policy, class... Traits>
Policy<Traits..., Trait> with_trait(const Policy<Traits...> &policy) { return policy; }

// The policy, or a count, with Kokkos::LaunchBounds<Threads, Blocks> in a build for one architecture, such as 90 for sm_90.
template <unsigned Sm, unsigned Threads, unsigned Blocks, class Policy> auto bounded(const Policy &policy) {
    using Limit = Kokkos::LaunchBounds<Threads, Blocks>;
    if constexpr (!is_built_for(Sm) || !on_cuda<Policy>()) return policy;
    else if constexpr (std::is_integral_v<Policy>) return Kokkos::RangePolicy<Kokkos::DefaultExecutionSpace, Limit>(0, policy);
    else return with_trait<Limit>(policy);
}
