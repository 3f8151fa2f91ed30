// Kokkos kernels whose default blocks are far from the best, launched in each way that a project may choose.
#include <Kokkos_Core.hpp>
#include <cstdio>
#include <cstdlib>

using Field = Kokkos::View<double **>;

template <class Body> void for_cells(int n, const Body &body) {
    Kokkos::parallel_for("cells", Kokkos::MDRangePolicy<Kokkos::Rank<2>>({0, 0}, {n, n}), body);
}

struct Damping {
    struct Tag {};
    Field field;
    KOKKOS_INLINE_FUNCTION void operator()(Tag, int i, int j) const { field(i, j) *= 0.5; }
    void run(int n) { Kokkos::parallel_for(Kokkos::MDRangePolicy<Kokkos::Rank<2>, Tag>({0, 0}, {n, n}), *this); }
};

void wrapped(Field a, int n) {
    for_cells(n, KOKKOS_LAMBDA(int i, int j) { a(i, j) += 0.001 * ((i + 3 * j) % 17); });
}

void direct(Field a, Field b, int n, double &least, double &sum) {
    Kokkos::MDRangePolicy<Kokkos::Rank<2>> inner({1, 1}, {n - 1, n - 1});
    Kokkos::parallel_for("smooth", inner, KOKKOS_LAMBDA(int i, int j) {
        b(i, j) = 0.25 * (a(i - 1, j) + a(i + 1, j) + a(i, j - 1) + a(i, j + 1));
    });
    Kokkos::parallel_reduce("least", inner, KOKKOS_LAMBDA(int i, int j, double &own) {
        own = Kokkos::min(own, b(i, j));
    }, Kokkos::Min<double>(least));
    Kokkos::parallel_reduce("sum", inner, KOKKOS_LAMBDA(int i, int j, double &own) { own += b(i, j); }, sum);
}

void teams(Field a, Field b, int n) {
    using Team = Kokkos::TeamPolicy<>::member_type;
    Kokkos::parallel_for("rows", Kokkos::TeamPolicy<>(32, Kokkos::AUTO), KOKKOS_LAMBDA(const Team &team) {
        Kokkos::parallel_for(Kokkos::TeamThreadRange(team, 16 * n), [&](int k) {
            const int j = team.league_rank() + 32 * (k / n);
            if (j < n) a(k % n, j) += b(k % n, j);
        });
    });
}

// It takes more registers than let enough of its threads be resident.
void crowded(Field a, Field b, int n) {
    Kokkos::parallel_for("crowded", n * (n / 8), KOKKOS_LAMBDA(int cell) {
        const int i = cell % n, j = cell / n;
        double own = b(i, j);
        if (own < -1) {
            double held[48];
            for (int k = 0; k < 48; ++k) held[k] = b((i + k) % n, j);
#pragma unroll 1
            for (int round = 0; round < n; ++round)
                for (int k = 0; k < 48; ++k) held[k] = Kokkos::fma(held[k], 0.5, held[(k + 7) % 48]);
            for (int k = 0; k < 48; ++k) own += held[k];
        }
        a(i, j) += own;
    });
}

int main(int argc, char **argv) {
    Kokkos::ScopeGuard guard;
    const int n = argc > 1 ? atoi(argv[1]) : 2048;
    Field a("a", n, n), b("b", n, n);
    double least = 0, sum = 0;
    for (int step = 0; step < 10; ++step) {
        wrapped(a, n);
        Damping{a}.run(n);
        direct(a, b, n, least, sum);
        teams(a, b, n);
        crowded(a, b, n);
    }
    printf("least %.17g\nsum %.17g\n", least, sum);
}
