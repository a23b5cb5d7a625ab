// The recurrence of a bidirectional GRU. H is set at compile time: a multiple of 16, at most 128.
//
// One block runs one direction of one row from its first token to its last, so rows of any length mix freely.
// Two threads share a unit, and between them hold its 3H recurrent weights in registers for the whole row.
// A step then costs one pass over shared memory and one barrier. The next step's inputs are loaded a step ahead.
// The equations are those of nn.GRU, as in ../cpu/kernels.py. Launch with a grid of (B, 2) and 2H threads a block.

__device__ __forceinline__ float sigmoid(float x) { return 1.f / (1.f + expf(-x)); }

__device__ __forceinline__ float dot(float4 a, float4 b, float sum) {
    return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

__device__ __forceinline__ float pair_sum(float x) { return x + __shfl_xor_sync(0xffffffff, x, 1); }

// The host cannot check a length without waiting for the card, so a wrong one is made harmless here.
__device__ __forceinline__ int within(long long length, int T) { return length < 1 ? 1 : length > T ? T : (int)length; }

extern "C" __global__ __launch_bounds__(2 * H) void gru_forward(
    const float* __restrict__ inputs,      // [B, T, 2, 3H]: x W_ih^T, without its bias
    const float* __restrict__ weights,     // [2, 3H, H]
    const float* __restrict__ biases,      // [2, 2, 3H]: b_ih, then b_hh
    const long long* __restrict__ lengths, // [B]
    float* __restrict__ states,            // [B, T, 2, H], zero in the padding
    float* __restrict__ gates,             // [B, 2, T, 4H]: r, z, n and W_hn h + b_hn; null when not training
    float* __restrict__ earlier,           // [B, 2, T, H]: the state before each token, zero in the padding
    int T)
{
    const int row = blockIdx.x, dir = blockIdx.y, j = threadIdx.x >> 1, side = threadIdx.x & 1;
    const int length = within(lengths[row], T), stride = dir ? -1 : 1;
    __shared__ float4 shared[2][H / 4];

    float4 w[3][H / 8];
    #pragma unroll
    for (int g = 0; g < 3; g++)
        #pragma unroll
        for (int c = 0; c < H / 8; c++) w[g][c] = ((const float4*)(weights + ((dir * 3 + g) * H + j) * H))[2 * c + side];
    const float* b = biases + dir * 6 * H + j;
    const float b_r = b[0] + b[3 * H], b_z = b[H] + b[4 * H], b_in = b[2 * H], b_hn = b[5 * H];

    inputs += ((size_t)row * T * 2 + dir) * 3 * H + j;
    states += ((size_t)row * T * 2 + dir) * H + j;
    const size_t tape = ((size_t)row * 2 + dir) * T;
    for (int t = length + side; t < T; t += 2) {
        states[t * 2 * H] = 0.f;
        if (gates) earlier[(tape + t) * H + j] = 0.f;
    }

    int t = dir ? length - 1 : 0;
    float h = 0.f, x_r = inputs[t * 6 * H], x_z = inputs[t * 6 * H + H], x_n = inputs[t * 6 * H + 2 * H];
    ((float*)shared[0])[j] = 0.f;
    __syncthreads();
    for (int step = 0; step < length; step++, t += stride) {
        const float* next = inputs + (step + 1 < length ? t + stride : t) * 6 * H;
        const float next_r = next[0], next_z = next[H], next_n = next[2 * H];
        float a_r = 0.f, a_z = 0.f, a_n = 0.f;
        #pragma unroll
        for (int c = 0; c < H / 8; c++) {
            const float4 v = shared[step & 1][2 * c + side];
            a_r = dot(w[0][c], v, a_r), a_z = dot(w[1][c], v, a_z), a_n = dot(w[2][c], v, a_n);
        }
        const float r = sigmoid(x_r + pair_sum(a_r) + b_r), z = sigmoid(x_z + pair_sum(a_z) + b_z);
        const float hn = pair_sum(a_n) + b_hn, n = tanhf(x_n + b_in + r * hn), before = h;
        h = n + z * (h - n);
        if (side == 0) ((float*)shared[~step & 1])[j] = h;
        if (side == 0) states[t * 2 * H] = h;
        if (gates) {
            float* kept = gates + (tape + t) * 4 * H + 2 * H * side + j;
            kept[0] = side ? n : r, kept[H] = side ? hn : z;
            if (side) earlier[(tape + t) * H + j] = before;
        }
        x_r = next_r, x_z = next_z, x_n = next_n;
        __syncthreads();
    }
}

extern "C" __global__ __launch_bounds__(2 * H) void gru_backward(
    const float* __restrict__ d_states,    // [B, T, 2, H]
    const float* __restrict__ weights,     // [2, 3H, H]
    const long long* __restrict__ lengths,
    const float* __restrict__ gates,
    const float* __restrict__ earlier,
    float* __restrict__ d_inputs,          // [B, T, 2, 3H], zero in the padding
    float* __restrict__ d_hidden,          // [B, 2, T, 3H]: the gradient of W_hh h + b_hh, zero in the padding
    float* __restrict__ d_biases,          // [B, 2, 2, 3H]
    int T)
{
    const int row = blockIdx.x, dir = blockIdx.y, j = threadIdx.x >> 1, side = threadIdx.x & 1;
    const int length = within(lengths[row], T), stride = dir ? 1 : -1;
    __shared__ float4 shared[2][3 * H / 4];

    float4 w[3 * H / 8];  // this thread's half of column j
    #pragma unroll
    for (int c = 0; c < 3 * H / 8; c++) {
        const float* top = weights + (dir * 3 * H + 4 * (2 * c + side)) * H + j;
        w[c].x = top[0], w[c].y = top[H], w[c].z = top[2 * H], w[c].w = top[3 * H];
    }

    const size_t tape = ((size_t)row * 2 + dir) * T;
    d_states += ((size_t)row * T * 2 + dir) * H + j;
    gates += tape * 4 * H + j;
    earlier += tape * H + j;
    // One thread of the pair writes d_inputs, and the other d_hidden.
    float* out = side ? d_hidden + tape * 3 * H + j : d_inputs + ((size_t)row * T * 2 + dir) * 3 * H + j;
    const int pitch = side ? 3 * H : 6 * H;
    for (int t = length; t < T; t++) out[t * pitch] = out[t * pitch + H] = out[t * pitch + 2 * H] = 0.f;

    int t = dir ? 0 : length - 1;
    float carried = 0.f, sum_r = 0.f, sum_z = 0.f, sum_n = 0.f;
    float r = gates[t * 4 * H], z = gates[t * 4 * H + H], n = gates[t * 4 * H + 2 * H], hn = gates[t * 4 * H + 3 * H];
    float before = earlier[t * H], given = d_states[t * 2 * H];
    for (int step = 0; step < length; step++, t += stride) {
        const float d_h = carried + given, d_n = d_h * (1.f - z) * (1.f - n * n);
        const float d_z = d_h * (before - n) * z * (1.f - z), d_r = d_n * hn * r * (1.f - r);
        const float d_last = side ? d_n * r : d_n;
        carried = d_h * z;
        float* d = (float*)shared[step & 1] + j;
        if (side) d[0] = d_r, d[H] = d_z, d[2 * H] = d_last;
        out[t * pitch] = d_r, out[t * pitch + H] = d_z, out[t * pitch + 2 * H] = d_last;
        sum_r += d_r, sum_z += d_z, sum_n += d_last;

        const int u = step + 1 < length ? t + stride : t;
        r = gates[u * 4 * H], z = gates[u * 4 * H + H], n = gates[u * 4 * H + 2 * H], hn = gates[u * 4 * H + 3 * H];
        before = earlier[u * H], given = d_states[u * 2 * H];
        __syncthreads();
        float a[3] = {0.f, 0.f, 0.f};
        #pragma unroll
        for (int c = 0; c < 3 * H / 8; c++) a[c % 3] = dot(w[c], shared[step & 1][2 * c + side], a[c % 3]);
        carried += pair_sum(a[0] + a[1] + a[2]);
    }
    float* b = d_biases + ((row * 2 + dir) * 2 + side) * 3 * H + j;
    b[0] = sum_r, b[H] = sum_z, b[2 * H] = sum_n;
}
