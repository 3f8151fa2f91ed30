// Teams of this many threads, vector lanes included, where the policy has Kokkos::AUTO and no scratch for each thread.
template <class Policy> Policy with_teams(Policy policy, unsigned threads) {
    if constexpr (on_cuda<Policy>()) {
        const bool is_free = policy.impl_auto_team_size() && policy.thread_scratch_size(0) + policy.thread_scratch_size(1) == 0;
        if (is_free && allows_block<Policy>(threads) && policy.impl_vector_length() > 0)
            policy.impl_set_team_size(threads / policy.impl_vector_length());
    }
    return policy;
}
template <unsigned Threads, class Policy> Policy teams_of(const Policy &policy) { return with_teams(policy, Threads); }
