// The recurrence of gru.cu, with the same tensors, for up to 256 units and for the tensor cores.
// plan.py sets H, HALF, IN_REGISTERS and IN_SHARED.
//
// One block runs one direction of one row, with a thread for each unit, and never waits for another block.
// A warp owns 32 units, and so 96 rows of W_hh. Going forward it multiplies those rows by the whole state. Going
// backward it multiplies their transpose by its own 96 gradients, and the warps' shares are added up.
// Either way its matrix is cut into tiles of 32 rows, which gru_pack lays out beforehand. The warp keeps
// IN_REGISTERS tiles in registers and IN_SHARED in shared memory, and reads any others from L2 at every step.
//
// With HALF, the operands of those products are rounded to float16, which has TF32's 10-bit mantissa. Sums, states
// and gates stay in float32. float16 lacks TF32's range, so the state, each row of W_hh and each warp's gradients
// are first scaled by a power of two that brings the largest to 2^14. Then nothing can overflow, and a number keeps
// all 10 bits unless it is under 2^-28 of that largest. For the state, the largest is taken to be 1.

constexpr int WARPS = (H + 31) / 32;
constexpr int THREADS = 32 * WARPS;            // H, padded with units whose weights are zero
constexpr int WIDTH = HALF ? 16 : 8;           // the columns of a tile, which is 32 bytes a thread
constexpr int TILES = 3 * THREADS / WIDTH;     // of one warp
constexpr int AHEAD = 8;                       // inputs are called into L2 this many steps early

struct Tile { uint4 part[2]; };

// ---- What only a card has. The tests' emulation of one brings its own.

#ifdef __CUDACC__
extern __shared__ uint4 shared_tiles[];        // [IN_SHARED, 2, THREADS]

__device__ __forceinline__ void prefetch(const float* address) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(address)));
}

// Volatile, or the compiler would move the load out of the loop over steps, with no register to put it in.
__device__ __forceinline__ uint4 load_from_l2(const uint4* address) {
    uint4 v;
    asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(__cvta_generic_to_global(address)));
    return v;
}

#if HALF
__device__ __forceinline__ unsigned short to_half(float x) {
    unsigned short half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
    return half;
}

// c [16, 8] += a [16, 16] b [16, 8], each spread over the warp.
__device__ __forceinline__ void mma(float4& c, uint4 a, uint2 b) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}
#endif
#endif

// ---- A tile times a vector, in each precision. Lane i of the warp ends with the sum of row i.

// A power of two to multiply by before rounding, and its inverse.
struct Scale { float apply, undo; };

#if HALF
typedef unsigned short Operand;

__device__ __forceinline__ Operand to_operand(float x) { return to_half(x); }

// Brings `largest` to between 2^14 and 2^15. An infinity or a NaN stays one.
__device__ __forceinline__ Scale scale_for(float largest) {
    const int exponent = max((int)(__float_as_uint(largest) >> 23 & 255) - 127, -112);
    return {__uint_as_float((127 + 14 - exponent) << 23), __uint_as_float((127 - 14 + exponent) << 23)};
}

// The bits of floats that are not negative are ordered as the floats are.
__device__ __forceinline__ Scale scale_for_warp(float largest) {
    return scale_for(__uint_as_float(__reduce_max_sync(0xffffffff, __float_as_uint(largest))));
}

// Each part of a tile is the `a` of one mma. The instruction gives four neighbouring lanes two rows of `a`, and we
// choose those lanes' own rows: the first two in part 0, and the others in part 1. It gives each lane two pairs of
// columns, and we choose four columns side by side, so that the lane's share of the vector is one load.
__device__ __forceinline__ int row_in_tile(int lane, int part, int i) { return lane / 4 * 4 + 2 * part + i / 2 % 2; }
__device__ __forceinline__ int column_in_tile(int lane, int part, int i) { return lane % 4 * 4 + i / 4 * 2 + i % 2; }

// All eight columns of `b` are the vector, so all four lanes get both rows' sums, in x and z.
struct Sum {
    float4 part[2];

    __device__ __forceinline__ void add(const Tile& tile, const Operand* vector) {
        const uint2 b = ((const uint2*)vector)[threadIdx.x % 4];
        mma(part[0], tile.part[0], b);
        mma(part[1], tile.part[1], b);
    }

    __device__ __forceinline__ float total() const {
        const float first = threadIdx.x & 1 ? part[0].z : part[0].x;
        const float second = threadIdx.x & 1 ? part[1].z : part[1].x;
        return threadIdx.x & 2 ? second : first;
    }
};
#else
typedef float Operand;

__device__ __forceinline__ Operand to_operand(float x) { return x; }
__device__ __forceinline__ Scale scale_for(float) { return {1.f, 1.f}; }
__device__ __forceinline__ Scale scale_for_warp(float) { return {1.f, 1.f}; }

// A lane holds its own row.
__device__ __forceinline__ int row_in_tile(int lane, int part, int i) { return lane; }
__device__ __forceinline__ int column_in_tile(int lane, int part, int i) { return 4 * part + i; }

struct Sum {
    float sum;

    __device__ __forceinline__ void add(const Tile& tile, const Operand* vector) {
        #pragma unroll
        for (int part = 0; part < 2; part++) {
            const uint4 w = tile.part[part];
            const float4 v = ((const float4*)vector)[part];
            sum = fmaf(__uint_as_float(w.x), v.x, sum);
            sum = fmaf(__uint_as_float(w.y), v.y, sum);
            sum = fmaf(__uint_as_float(w.z), v.z, sum);
            sum = fmaf(__uint_as_float(w.w), v.w, sum);
        }
    }

    __device__ __forceinline__ float total() const { return sum; }
};
#endif

// ---- A warp's matrix. Every loop over tiles is unrolled, so each tile's place is settled at compile time.

// If `chosen` of `all` things are spread evenly among the others: how many come before the i-th, and is it one?
__device__ constexpr int chosen_before(int i, int chosen, int all) { return all ? i * chosen / all : 0; }
__device__ constexpr bool is_chosen(int i, int chosen, int all) {
    return chosen_before(i + 1, chosen, all) > chosen_before(i, chosen, all);
}

// Tiles of the three places alternate, so that the arithmetic on one hides the wait for another.
// A thread reads back only what it stored itself, so the shared tiles need no barrier.
struct Matrix {
    Tile held[IN_REGISTERS];
    const uint4* packed;

    __device__ __forceinline__ Matrix(const uint4* both_directions) {
        packed = both_directions + blockIdx.y * TILES * 2 * THREADS + threadIdx.x;
        #pragma unroll
        for (int i = 0; i < TILES; i++) {
            if (in_registers(i)) {
                held[register_slot(i)] = from_l2(i);
            } else if (in_shared(i)) {
                const Tile tile = from_l2(i);
                shared_slot(i)[0] = tile.part[0];
                shared_slot(i)[THREADS] = tile.part[1];
            }
        }
    }

    // For a matrix of 32 * BANDS rows: calls use(band, sum) with the product of row 32 * band + lane and the vector.
    template <int BANDS, class Use>
    __device__ __forceinline__ void multiply(const Operand* vector, Use use) const {
        constexpr int ACROSS = TILES / BANDS;
        constexpr int SUMS_AT_ONCE = BANDS <= 4 ? BANDS : 3;  // more would take the registers of the tiles
        Sum sums[BANDS] = {};
        #pragma unroll
        for (int first = 0; first < BANDS; first += SUMS_AT_ONCE) {
            #pragma unroll
            for (int k = 0; k < ACROSS; k++) {
                #pragma unroll
                for (int band = first; band < first + SUMS_AT_ONCE; band++)
                    if (band < BANDS) sums[band].add(tile(band * ACROSS + k), vector + k * WIDTH);
            }
            #pragma unroll
            for (int band = first; band < first + SUMS_AT_ONCE; band++)
                if (band < BANDS) use(band, sums[band].total());
        }
    }

private:
    __device__ __forceinline__ Tile tile(int i) const {
        if (in_registers(i)) return held[register_slot(i)];
        if (in_shared(i)) return {{shared_slot(i)[0], shared_slot(i)[THREADS]}};
        return from_l2(i);
    }

    __device__ __forceinline__ Tile from_l2(int i) const {
        return {{load_from_l2(packed + 2 * i * THREADS), load_from_l2(packed + (2 * i + 1) * THREADS)}};
    }

    __device__ __forceinline__ static bool in_registers(int i) { return is_chosen(i, IN_REGISTERS, TILES); }
    __device__ __forceinline__ static int register_slot(int i) { return chosen_before(i, IN_REGISTERS, TILES); }

    __device__ __forceinline__ static bool in_shared(int i) {
        return is_chosen(i - register_slot(i), IN_SHARED, TILES - IN_REGISTERS);
    }

    __device__ __forceinline__ static uint4* shared_slot(int i) {
        const int slot = chosen_before(i - register_slot(i), IN_SHARED, TILES - IN_REGISTERS);
        return shared_tiles + 2 * slot * THREADS + threadIdx.x;
    }
};

// ---- The kernels

// Launch with a grid of (2 * TILES, 2). A block makes one tile for each warp.
extern "C" __global__ __launch_bounds__(THREADS) void gru_pack(
    const float* __restrict__ weights,     // [2, 3H, H]
    const float* __restrict__ largest,     // [2, 3H]: the largest magnitude in each row
    uint4* __restrict__ packed)            // [2, 2, TILES, 2, THREADS]: for gru_forward, then for gru_backward
{
    const int transposed = blockIdx.x / TILES, tile = blockIdx.x % TILES, dir = blockIdx.y;
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int across = (transposed ? 96 : THREADS) / WIDTH;
    for (int part = 0; part < 2; part++) {
        Operand values[WIDTH / 2];
        #pragma unroll
        for (int i = 0; i < WIDTH / 2; i++) {
            const int row = tile / across * 32 + row_in_tile(lane, part, i);
            const int column = tile % across * WIDTH + column_in_tile(lane, part, i);
            const int own = transposed ? column : row;  // among the warp's 96 rows of W_hh
            const int source = transposed ? row : column;
            const int gate = own / 32, unit = 32 * warp + own % 32;
            float weight = 0.f;
            if (unit < H && source < H) {
                const int at = (dir * 3 + gate) * H + unit;
                weight = weights[at * H + source] * scale_for(largest[at]).apply;
            }
            values[i] = to_operand(weight);
        }
        uint4 bits;
        memcpy(&bits, values, sizeof bits);
        packed[(((transposed * 2 + dir) * TILES + tile) * 2 + part) * THREADS + threadIdx.x] = bits;
    }
}

__device__ __forceinline__ float sigmoid(float x) { return __fdividef(1.f, 1.f + __expf(-x)); }

__device__ __forceinline__ void store_gates(float* to, float r, float z, float n) {
    to[0] = r;
    to[H] = z;
    to[2 * H] = n;
}

template <int COUNT> __device__ __forceinline__ void prefetch_gates(const float* from) {
    #pragma unroll
    for (int gate = 0; gate < COUNT; gate++) prefetch(from + gate * H);
}

// What a thread works on. One that only fills up its warp reads what the last unit reads, and writes no result.
struct Place {
    int row, dir, unit, length, T;
    bool real;

    __device__ __forceinline__ Place(const long long* lengths, int T) : T(T) {
        row = blockIdx.x;
        dir = blockIdx.y;
        real = H == THREADS || threadIdx.x < H;
        unit = real ? threadIdx.x : H - 1;
        // The host cannot check a length without waiting for the card, so a wrong one is made harmless here.
        length = (int)min(max(lengths[row], 1ll), (long long)T);
    }

    // Where this unit is at token t, in a tensor [B, T, 2, width] and in one [B, 2, T, width].
    __device__ __forceinline__ size_t by_token(int t, int width) const {
        return (((size_t)row * T + t) * 2 + dir) * width + unit;
    }
    __device__ __forceinline__ size_t by_direction(int t, int width) const {
        return (((size_t)row * 2 + dir) * T + t) * width + unit;
    }

    // What undoes the scaling of this unit's row of a gate.
    __device__ __forceinline__ float undo(const float* largest, int gate) const {
        return real ? scale_for(largest[(dir * 3 + gate) * H + unit]).undo : 0.f;
    }
};

// Launch this and gru_backward with a grid of (B, 2).
extern "C" __global__ __launch_bounds__(THREADS, 1) void gru_forward(
    const float* __restrict__ inputs,      // [B, T, 2, 3H]
    const uint4* __restrict__ packed,
    const float* __restrict__ largest,
    const float* __restrict__ biases,      // [2, 2, 3H]
    const long long* __restrict__ lengths, // [B]
    float* __restrict__ states,            // [B, T, 2, H]
    float* __restrict__ gates,             // [B, 2, T, 4H]; null when not training
    float* __restrict__ earlier,           // [B, 2, T, H]
    int T)
{
    __shared__ __align__(16) Operand state[2][THREADS];  // one is read while the other is written
    const Place place(lengths, T);
    const bool training = gates != nullptr;
    for (int t = place.length; t < T; t++) {
        if (place.real) states[place.by_token(t, H)] = 0.f;
        if (place.real && training) earlier[place.by_direction(t, H)] = 0.f;
    }

    const Matrix matrix(packed);
    const Scale state_scale = scale_for(1.f);  // a state lies between -1 and 1
    const float undo_r = place.undo(largest, 0) * state_scale.undo;
    const float undo_z = place.undo(largest, 1) * state_scale.undo;
    const float undo_n = place.undo(largest, 2) * state_scale.undo;
    const float* b = biases + place.dir * 6 * H + place.unit;
    const float b_r = b[0] + b[3 * H], b_z = b[H] + b[4 * H], b_in = b[2 * H], b_hn = b[5 * H];

    // The pointers move from token to token, which takes fewer instructions than indexing them.
    const int first = place.dir ? place.length - 1 : 0, stride = place.dir ? -1 : 1;
    inputs += place.by_token(first, 3 * H);
    states += place.by_token(first, H);
    gates += place.by_direction(first, 4 * H);
    earlier += place.by_direction(first, H);
    float h = 0.f;
    for (int step = 0; step < place.length; step++) {
        const float x_r = inputs[0], x_z = inputs[H], x_n = inputs[2 * H];  // these arrive during the product
        state[step & 1][threadIdx.x] = to_operand(h * state_scale.apply);
        __syncthreads();

        const int ahead = step + AHEAD < place.length ? AHEAD * stride : 0;
        prefetch_gates<3>(inputs + ahead * 6 * H);
        float product[3];
        matrix.multiply<3>(state[step & 1], [&](int gate, float sum) { product[gate] = sum; });

        const float r = sigmoid(product[0] * undo_r + (x_r + b_r));
        const float z = sigmoid(product[1] * undo_z + (x_z + b_z));
        const float hn = product[2] * undo_n + b_hn;
        const float n = tanhf(x_n + b_in + r * hn);
        if (place.real && training) {
            store_gates(gates, r, z, n);
            gates[3 * H] = hn;
            *earlier = h;
        }
        h = n + z * (h - n);
        if (place.real) *states = h;

        inputs += stride * 6 * H;
        states += stride * 2 * H;
        gates += stride * 4 * H;
        earlier += stride * H;
    }
}

// What going backward through one token needs.
struct Tape {
    float r, z, n, hn, before, given;

    __device__ __forceinline__ Tape(const float* gates, const float* earlier, const float* d_states)
        : r(gates[0]), z(gates[H]), n(gates[2 * H]), hn(gates[3 * H]), before(*earlier), given(*d_states) {}
};

extern "C" __global__ __launch_bounds__(THREADS, 1) void gru_backward(
    const float* __restrict__ d_states,    // [B, T, 2, H]
    const uint4* __restrict__ packed,
    const float* __restrict__ largest,
    const long long* __restrict__ lengths,
    const float* __restrict__ gates,
    const float* __restrict__ earlier,
    float* __restrict__ d_inputs,          // [B, T, 2, 3H]
    float* __restrict__ d_hidden,          // [B, 2, T, 3H]
    float* __restrict__ d_biases,          // [B, 2, 2, 3H]
    int T)
{
    __shared__ __align__(16) Operand gradients[WARPS][96];
    __shared__ float shares[2][WARPS][THREADS];  // of each warp, in the gradient of each unit's earlier state
    const Place place(lengths, T);
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    for (int t = place.length; t < T; t++) {
        if (place.real) store_gates(d_inputs + place.by_token(t, 3 * H), 0.f, 0.f, 0.f);
        if (place.real) store_gates(d_hidden + place.by_direction(t, 3 * H), 0.f, 0.f, 0.f);
    }

    const Matrix matrix(packed + 2 * TILES * 2 * THREADS);
    const float undo_r = place.undo(largest, 0), undo_z = place.undo(largest, 1), undo_n = place.undo(largest, 2);

    const int first = place.dir ? 0 : place.length - 1, stride = place.dir ? 1 : -1;
    d_states += place.by_token(first, H);
    gates += place.by_direction(first, 4 * H);
    earlier += place.by_direction(first, H);
    d_inputs += place.by_token(first, 3 * H);
    d_hidden += place.by_direction(first, 3 * H);
    float carried = 0.f, sum_r = 0.f, sum_z = 0.f, sum_n = 0.f, sum_hn = 0.f;
    Tape tape(gates, earlier, d_states);
    for (int step = 0; step < place.length; step++) {
        const float d_h = carried + tape.given;
        const float d_n = d_h * ((1.f - tape.z) * (1.f - tape.n * tape.n));
        const float d_z = d_h * ((tape.before - tape.n) * tape.z * (1.f - tape.z));
        const float d_r = d_n * (tape.hn * tape.r * (1.f - tape.r));
        const float d_hn = d_n * tape.r;
        carried = d_h * tape.z;

        // The rows of W_hh are columns here, so their scaling is undone in the vector.
        const float v_r = d_r * undo_r, v_z = d_z * undo_z, v_n = d_hn * undo_n;
        const Scale scale = scale_for_warp(fmaxf(fmaxf(fabsf(v_r), fabsf(v_z)), fabsf(v_n)));
        gradients[warp][lane] = to_operand(v_r * scale.apply);
        gradients[warp][32 + lane] = to_operand(v_z * scale.apply);
        gradients[warp][64 + lane] = to_operand(v_n * scale.apply);

        if (place.real) store_gates(d_inputs, d_r, d_z, d_n);
        if (place.real) store_gates(d_hidden, d_r, d_z, d_hn);
        d_inputs += stride * 6 * H;
        d_hidden += stride * 3 * H;
        sum_r += d_r;
        sum_z += d_z;
        sum_n += d_n;
        sum_hn += d_hn;

        const int next = step + 1 < place.length ? stride : 0;
        d_states += next * 2 * H;
        gates += next * 4 * H;
        earlier += next * H;
        tape = Tape(gates, earlier, d_states);  // this arrives during the product
        __syncwarp();

        const int ahead = step + 1 + AHEAD < place.length ? AHEAD * stride : 0;
        prefetch(d_states + ahead * 2 * H);
        prefetch_gates<4>(gates + ahead * 4 * H);
        prefetch(earlier + ahead * H);

        float* share = shares[step & 1][warp] + lane;
        matrix.multiply<WARPS>(gradients[warp], [&](int band, float sum) { share[32 * band] = sum * scale.undo; });
        __syncthreads();

        #pragma unroll
        for (int each = 0; each < WARPS; each++) carried += shares[step & 1][each][threadIdx.x];
    }
    float* b = d_biases + (place.row * 2 + place.dir) * 6 * H + place.unit;
    if (place.real) store_gates(b, sum_r, sum_z, sum_n);
    if (place.real) store_gates(b + 3 * H, sum_r, sum_z, sum_hn);
}
