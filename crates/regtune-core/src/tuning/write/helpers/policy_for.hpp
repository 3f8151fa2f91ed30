// The policy with the settings that `Body` asks for. Other lambdas and functors get it as it is.
template <class Body, class Policy> auto policy_for(Policy policy) {
    using bounds = typename settings_of<Body>::bounds;
    using block = typename settings_of<Body>::block;
    if constexpr (block::x != 0 && on_cuda<Policy>()) {
        if constexpr (std::is_class_v<typename Policy::member_type>) policy = teams_of<block::x>(policy);
        else policy = tiled<block::x, block::y, block::z>(policy);
    }
    return bounded<bounds::sm, bounds::threads, bounds::blocks>(policy);
}
