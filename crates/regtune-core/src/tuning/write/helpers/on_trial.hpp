// Never in a patch. The file has a team's threads, a tile of two dimensions and a tile of three. Without it, nothing changes.
struct Trial { unsigned team, flat[2], deep[3]; };
inline Trial read_trial(const char *path) {
    Trial own{};
    if (std::FILE *file = std::fopen(path, "r")) {
        if (std::fscanf(file, "%u %u %u %u %u %u", &own.team, own.flat, own.flat + 1, own.deep, own.deep + 1, own.deep + 2) != 6) own = {};
        std::fclose(file);
    }
    return own;
}
template <class Policy> Policy on_trial(const Policy &policy, const char *) { return policy; }
template <class... Traits> auto on_trial(const Kokkos::TeamPolicy<Traits...> &policy, const char *path) {
    static const Trial own = read_trial(path);
    return own.team == 0 ? policy : with_teams(policy, own.team);
}
template <class... Traits> auto on_trial(const Kokkos::MDRangePolicy<Traits...> &policy, const char *path) {
    static const Trial own = read_trial(path);
    if (Kokkos::MDRangePolicy<Traits...>::rank == 2) return own.flat[0] == 0 ? policy : with_tile(policy, own.flat[0], own.flat[1], 1);
    return own.deep[0] == 0 ? policy : with_tile(policy, own.deep[0], own.deep[1], own.deep[2]);
}
