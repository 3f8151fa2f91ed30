// Launch bounds for the code that is compiled for one architecture, such as 90 for sm_90. 0 means none.
template <unsigned Sm = 0, unsigned Threads = 0, unsigned Blocks = 0> struct Bounds {
    static constexpr unsigned sm = Sm, threads = Threads, blocks = Blocks;
};
template <unsigned X = 0, unsigned Y = 1, unsigned Z = 1> struct Block {
    static constexpr unsigned x = X, y = Y, z = Z;
};

// What a lambda or a functor asks of its launcher, by the members `regtune_bounds` and `regtune_block`.
template <class Body> struct settings_of {
    template <class Own> static typename Own::regtune_bounds find_bounds(int);
    template <class Own> static Bounds<> find_bounds(...);
    template <class Own> static typename Own::regtune_block find_block(int);
    template <class Own> static Block<> find_block(...);
    // A class does not inherit the settings of its base.
    template <class Own> static std::is_same<Own, typename Own::regtune_owner> is_owner(int);
    template <class Own> static std::true_type is_owner(...);
    using given = typename std::decay<Body>::type;
    using type = typename std::conditional<decltype(is_owner<given>(0))::value, given, int>::type;
    using bounds = decltype(find_bounds<type>(0));
    using block = decltype(find_block<type>(0));
};
