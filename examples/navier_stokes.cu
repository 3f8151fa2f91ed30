// The momentum step of a 2D incompressible Navier-Stokes solver on a staggered grid, in double
// precision. Convection blends central differences with donor-cell upwinding.
//
// Usage: navier_stokes [cells a side] [steps]

#include "common.cuh"

#include <algorithm>
#include <cmath>
#include <vector>

// The flux through a face with the given velocity, between the values on its two sides.
__device__ double flux(double velocity, double behind, double ahead, double upwind) {
    return velocity * (behind + ahead) / 2.0 + upwind * fabs(velocity) * (behind - ahead) / 2.0;
}

// Predicts the velocities (f, g) before the pressure correction. u lives on the east face of each
// cell and v on its north face.
__global__ void momentum(const double *u, const double *v, double *f, double *g, const char *solid, int n, double dx,
                         double dy, double dt, double reynolds, double upwind) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x + 1;
    const int j = blockIdx.y * blockDim.y + threadIdx.y + 1;
    if (i > n || j > n) return;
    const int row = n + 2, at = j * row + i;
    if (solid[at]) return;

    const double uc = u[at], ue = u[at + 1], uw = u[at - 1], un = u[at + row], us = u[at - row];
    const double vc = v[at], ve = v[at + 1], vw = v[at - 1], vn = v[at + row], vs = v[at - row];
    const double unw = u[at + row - 1], vse = v[at - row + 1];

    const double duu_dx = (flux((uc + ue) / 2.0, uc, ue, upwind) - flux((uw + uc) / 2.0, uw, uc, upwind)) / dx;
    const double duv_dy = (flux((vc + ve) / 2.0, uc, un, upwind) - flux((vs + vse) / 2.0, us, uc, upwind)) / dy;
    const double duv_dx = (flux((uc + un) / 2.0, vc, ve, upwind) - flux((uw + unw) / 2.0, vw, vc, upwind)) / dx;
    const double dvv_dy = (flux((vc + vn) / 2.0, vc, vn, upwind) - flux((vs + vc) / 2.0, vs, vc, upwind)) / dy;
    const double laplace_u = (ue - 2.0 * uc + uw) / (dx * dx) + (un - 2.0 * uc + us) / (dy * dy);
    const double laplace_v = (ve - 2.0 * vc + vw) / (dx * dx) + (vn - 2.0 * vc + vs) / (dy * dy);

    f[at] = uc + dt * (laplace_u / reynolds - duu_dx - duv_dy);
    g[at] = vc + dt * (laplace_v / reynolds - duv_dx - dvv_dy);
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1, 4096), steps = argument(argc, argv, 2, 50);
    const size_t row = n + 2;
    const double spacing = 1.0 / n, reynolds = 1000.0, dt = 0.1 * spacing * fmin(1.0, reynolds * spacing);

    // A Taylor-Green vortex.
    std::vector<double> sines(row), cosines(row), u(row * row), v(row * row);
    for (size_t i = 0; i < row; ++i) {
        sines[i] = sin(2 * M_PI * (i + 0.3) * spacing);
        cosines[i] = cos(2 * M_PI * (i + 0.3) * spacing);
    }
    for (size_t j = 0; j < row; ++j) {
        for (size_t i = 0; i < row; ++i) {
            u[j * row + i] = sines[i] * cosines[j];
            v[j * row + i] = -cosines[i] * sines[j];
        }
    }
    double *now_u = to_device(u), *now_v = to_device(v), *next_u = to_device(u), *next_v = to_device(v);

    // A square obstacle in the middle, whose cells keep their values.
    std::vector<char> cells(row * row);
    for (size_t j = row / 2; j < row / 2 + row / 16; ++j) std::fill_n(&cells[j * row + row / 2], row / 16, true);
    const char *solid = to_device(cells);

    const dim3 block(16, 16), grid((n + block.x - 1) / block.x, (n + block.y - 1) / block.y);
    time_steps("momentum", steps, [&] {
        momentum<<<grid, block>>>(now_u, now_v, next_u, next_v, solid, n, spacing, spacing, dt, reynolds, 0.9);
        std::swap(now_u, next_u);
        std::swap(now_v, next_v);
    });
    print_checksum(now_u, u.size());
}
