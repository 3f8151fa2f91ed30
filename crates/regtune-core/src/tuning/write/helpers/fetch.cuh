// A copy of the next COLUMNS values of a row. It is loaded 16 bytes at a time where the address allows.
template <int COLUMNS, class T> struct Row { T at[COLUMNS]; };
template <int COLUMNS, class T> __device__ __forceinline__ Row<COLUMNS, T> fetch(const T *row) {
    static_assert(__is_trivially_copyable(T), "copying it must have no effect");
    constexpr int WIDTH = 16 % sizeof(T) == 0 && COLUMNS * sizeof(T) % 16 == 0 ? 16 / sizeof(T) : 1;
    struct alignas(WIDTH > 1 ? 16 : alignof(T)) Vector { T at[WIDTH]; };
    Row<COLUMNS, T> copy;
    if ((unsigned long long)row % alignof(Vector) == 0) {
#pragma unroll
        for (int i = 0; i < COLUMNS; i += WIDTH) {
            const Vector vector = *(const Vector *)(row + i);
            for (int j = 0; j < WIDTH; ++j) copy.at[i + j] = vector.at[j];
        }
    } else {
#pragma unroll
        for (int i = 0; i < COLUMNS; ++i) copy.at[i] = row[i];
    }
    return copy;
}
