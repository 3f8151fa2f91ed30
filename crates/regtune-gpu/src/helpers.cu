// The kernels that a replay needs around the one under test. `make kernels` turns this file into
// helpers.ptx, which the driver compiles, so neither building nor replaying needs nvcc.

// One chunk of a buffer. Kernels that take a table of these run with one column of blocks for each.
struct Segment {
    unsigned char *live;
    unsigned char *before;
    const unsigned char *after;
    const unsigned *cells;  // Left by the traced kernel; see regtune-core's ptx/trace.rs.
    unsigned long long bytes;
};

#define FOR_EACH(index, first, end)                                                  \
    _Pragma("unroll 1") for (unsigned index = (first) + blockIdx.y * blockDim.x + threadIdx.x; \
                             index < (end); index += gridDim.y * blockDim.x)

// The mirrors are aligned, but a module variable need not be.
static __device__ unsigned whole_vectors(const Segment &segment) {
    return (size_t)segment.live % 16 == 0 ? segment.bytes / 16 : 0;
}

extern "C" __global__ void nothing() {}

// Keeps the stream waiting while the host queues a sample, so that host delays stay out of it.
extern "C" __global__ void hold(const volatile unsigned *released, unsigned ticket) {
    const long long start = clock64(), patience = 200000000;
    while (*released != ticket && clock64() - start < patience) {}
}

extern "C" __global__ void restore(const Segment *table) {
    const Segment segment = table[blockIdx.x];
    const unsigned vectors = whole_vectors(segment);
    // Streaming loads keep the mirror from pushing the kernel's own data out of the cache.
    FOR_EACH(i, 0, vectors) ((uint4 *)segment.live)[i] = __ldcs((const uint4 *)segment.before + i);
    FOR_EACH(i, 16 * vectors, segment.bytes) segment.live[i] = segment.before[i];
}

extern "C" __global__ void flag_differences(const Segment *table, unsigned *flags) {
    const Segment segment = table[blockIdx.x];
    const unsigned vectors = whole_vectors(segment);
    unsigned difference = 0;
    FOR_EACH(i, 0, vectors) {
        const uint4 a = ((const uint4 *)segment.live)[i], b = ((const uint4 *)segment.after)[i];
        difference |= (a.x ^ b.x) | (a.y ^ b.y) | (a.z ^ b.z) | (a.w ^ b.w);
    }
    FOR_EACH(i, 16 * vectors, segment.bytes) difference |= segment.live[i] ^ segment.after[i];
    if (difference) flags[blockIdx.x] = 1;
}

extern "C" __global__ void count_written(const Segment *table, unsigned *counts) {
    const Segment segment = table[blockIdx.x];
    unsigned written = 0;
    FOR_EACH(i, 0, (segment.bytes + 15) / 16) written += __popc(segment.cells[i] >> 16);
    if (written) atomicAdd(&counts[blockIdx.x], written);
}

// Each byte that is written without being read first starts as the opposite of its right value.
extern "C" __global__ void poison(const Segment *table, unsigned *counts) {
    const Segment segment = table[blockIdx.x];
    unsigned poisoned = 0;
    FOR_EACH(i, 0, segment.bytes) {
        const unsigned cell = segment.cells[i / 16];
        if ((cell >> 16 & ~cell) >> i % 16 & 1) {
            segment.before[i] = ~segment.after[i];
            ++poisoned;
        }
    }
    if (poisoned) atomicAdd(&counts[blockIdx.x], poisoned);
}

// Calls `visit` with the first byte, and a bit for each written byte, of every word that the kernel
// writes and yet leaves as it was.
template <class Visit> static __device__ void for_each_unchanged(const Segment &segment, Visit visit) {
    FOR_EACH(word, 0, (segment.bytes + 3) / 4) {
        const unsigned written = segment.cells[word / 4] >> 16 >> word % 4 * 4 & 15;
        bool is_unchanged = written;
        for (unsigned i = 0; i < 4; ++i) {
            if (written >> i & 1) is_unchanged &= segment.before[4 * word + i] == segment.after[4 * word + i];
        }
        if (is_unchanged) visit(4 * word, written);
    }
}

extern "C" __global__ void count_unchanged(const Segment *table, unsigned *counts) {
    for_each_unchanged(table[blockIdx.x], [&](unsigned, unsigned) { counts[blockIdx.x] = 1; });
}

extern "C" __global__ void reset_unchanged(const Segment *table, unsigned value) {
    const Segment segment = table[blockIdx.x];
    for_each_unchanged(segment, [&](unsigned first, unsigned written) {
        for (unsigned i = 0; i < 4; ++i) {
            if (written >> i & 1) segment.before[first + i] = value >> 8 * i;
        }
    });
}

static __device__ bool is_untraced(const Segment &segment, unsigned byte) {
    return !segment.cells || !(segment.cells[byte / 16] >> byte % 16 & 0x10001);
}

// Writes to a surface or through a tensor map cannot be traced. They show instead when memory starts
// as the opposite of its right value: each byte must then end right, or be left alone.
extern "C" __global__ void invert(const Segment *table) {
    const Segment segment = table[blockIdx.x];
    FOR_EACH(i, 0, segment.bytes) {
        if (is_untraced(segment, i)) segment.live[i] = ~segment.after[i];
    }
}

extern "C" __global__ void count_strays(const Segment *table, unsigned *counts) {
    const Segment segment = table[blockIdx.x];
    unsigned strays = 0;
    FOR_EACH(i, 0, segment.bytes) strays += (segment.live[i] ^ segment.after[i]) % 0xff != 0;
    if (strays) atomicAdd(&counts[blockIdx.x], strays);
}

extern "C" __global__ void poison_rewritten(const Segment *table, unsigned *counts) {
    const Segment segment = table[blockIdx.x];
    unsigned poisoned = 0;
    FOR_EACH(i, 0, segment.bytes) {
        if (is_untraced(segment, i) && segment.live[i] == segment.after[i]) {
            segment.before[i] = ~segment.after[i];
            ++poisoned;
        }
    }
    if (poisoned) atomicAdd(&counts[blockIdx.x], poisoned);
}

// Takes up to a 64th off a number, or gives a zero a small value, so that no product or sum is exact.
// A quarter stay as they are, so that code which tests for special values still runs.
template <class Real> static __device__ bool perturb_number(Real &number, unsigned seed, Real least) {
    for (int round = 0; round < 2; ++round) seed = (seed ^ seed >> 16) * 0x9e3779b1u + 1;
    const Real part = Real(seed >> 2) / 68719476731;
    const Real size = number < 0 ? -number : number;
    // Integers read as the tiniest numbers, and the largest are markers.
    if (seed >> 14 & 1 && seed >> 15 & 1 || number != 0 && !(size > least && size < 1 / least)) return false;
    number = number == 0 ? part : number - number * part;
    return true;
}

// The cells say what was loaded as which type; see Noting::Floats in regtune-core's ptx/trace.rs.
extern "C" __global__ void perturb(const Segment *table, unsigned *counts) {
    const Segment segment = table[blockIdx.x];
    unsigned bytes = 0;
    FOR_EACH(word, 0, segment.bytes / 4) {
        const unsigned marks = segment.cells[word / 4] >> word % 4 * 4, seed = word * 2654435761u + blockIdx.x;
        if ((marks & 0xf000f) == 0x10000) {
            bytes += 4 * perturb_number(((float *)segment.before)[word], seed, 1e-30f);
        } else if ((marks & 0xff00ff) == 0x20000 && word % 2 == 0 && 4 * word + 8 <= segment.bytes) {
            bytes += 8 * perturb_number(((double *)segment.before)[word / 2], seed, 1e-200);
        }
    }
    if (bytes) atomicAdd(&counts[blockIdx.x], bytes);
}

// Each pair is an address and the word to put there, which need not be aligned.
extern "C" __global__ void scatter(const ulonglong2 *pairs, unsigned count) {
    FOR_EACH(i, 0, count) memcpy((char *)pairs[i].x, &pairs[i].y, sizeof pairs[i].y);
}

// Reading, rather than writing, leaves no dirty lines for the timed kernel to write back.
extern "C" __global__ void evict(uint4 *zeros, unsigned vectors) {
    FOR_EACH(i, 0, vectors) {
        const uint4 value = __ldcg(zeros + i);
        if (value.x | value.y | value.z | value.w) zeros[i].x = 0;
    }
}

// Adds up what a counting kernel reached, in the order of the fields of `Touched`. Four cells are a pair of sectors.
extern "C" __global__ void count_touched(const Segment *table, unsigned long long *totals) {
    const Segment segment = table[blockIdx.x];
    const unsigned cells = (segment.bytes + 15) / 16;
    unsigned counts[6] = {};
    FOR_EACH(pair, 0, (cells + 3) / 4) {
        bool is_fetched = false;
        for (unsigned first = 4 * pair; first < 4 * pair + 4; first += 2) {
            const unsigned low = first < cells ? segment.cells[first] : 0, high = first + 1 < cells ? segment.cells[first + 1] : 0;
            const unsigned read = low & 0xffff | high << 16, written = low >> 16 | high & 0xffff0000;
            counts[0] += __popc(read);
            counts[1] += __popc(written);
            counts[2] += read != 0;
            counts[3] += written != 0;
            counts[5] += (read | written) != 0;
            is_fetched |= read || written && ~written;
        }
        counts[4] += is_fetched;
    }
    for (int k = 0; k < 6; ++k) {
        for (int lanes = 16; lanes; lanes /= 2) counts[k] += __shfl_down_sync(~0u, counts[k], lanes);
        if (threadIdx.x % 32 == 0 && counts[k]) atomicAdd(&totals[k], counts[k]);
    }
}
