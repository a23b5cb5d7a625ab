// A card made of a CPU: runs SOURCE with a coroutine for each CUDA thread, so that it can be tested with no GPU.
//
// Each warp runs as far ahead of the others as __syncthreads allows, and each lane as far as its warp's joint
// instructions allow, in rising or falling order. Shared memory starts as NaN. So a missing barrier gives a wrong
// result, every time.
#define _XOPEN_SOURCE 700
#undef _FORTIFY_SOURCE  // which forbids a jump to another stack
#include <math.h>
#include <setjmp.h>
#include <stddef.h>
#include <string.h>
#include <ucontext.h>

#include <algorithm>
#include <utility>

#define __device__
#define __forceinline__ inline
#define __global__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __shared__ static __attribute__((section("block_memory")))
#define __expf expf

using std::max;
using std::min;

const int WARP = 32;
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(8) uint2 { unsigned x, y; };
enum State { AT_SYNCWARP, AT_SHUFFLE, AT_REDUCE, AT_MMA, AT_BARRIER, DONE };

struct Thread {
    jmp_buf resume;
    bool started;
    State state;
    unsigned offered, taken;  // in a shuffle or a reduction
    int mask;
    uint4 a;                  // in an mma
    uint2 b;
    float4 c;
    char stack[1 << 15];
};

extern char __start_block_memory[], __stop_block_memory[];
static struct { int x, y; } threadIdx, blockIdx;
static Thread threads[BLOCK_SIZE];
static jmp_buf scheduler;

// The launch's own shared memory, and as much again that must stay untouched.
__shared__ uint4 shared_tiles[2 * SHARED_BYTES / sizeof(uint4) + 1];

// Unlike swapcontext, these jumps make no system call.
static void pause_at(State state) {
    threads[threadIdx.x].state = state;
    if (!_setjmp(threads[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

// ---- What CUDA gives a kernel

static unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
static float __fdividef(float a, float b) { return a / b; }
static void __syncthreads() { pause_at(AT_BARRIER); }
static void __syncwarp() { pause_at(AT_SYNCWARP); }

static float __shfl_xor_sync(unsigned, float value, int mask) {
    threads[threadIdx.x].offered = __float_as_uint(value);
    threads[threadIdx.x].mask = mask;
    pause_at(AT_SHUFFLE);
    return __uint_as_float(threads[threadIdx.x].taken);
}

static unsigned __reduce_max_sync(unsigned, unsigned value) {
    threads[threadIdx.x].offered = value;
    pause_at(AT_REDUCE);
    return threads[threadIdx.x].taken;
}

// ---- The instructions that tiled.cu writes in PTX

static void prefetch(const float* address) { (void)*(const volatile float*)address; }
static uint4 load_from_l2(const uint4* address) { return *address; }

// To the nearest float16, with ties to even.
static unsigned short to_half(float x) {
    const int sign = signbit(x) ? 0x8000 : 0;
    if (isnan(x)) return 0x7fff;
    if (fabsf(x) >= 65520.f) return sign | 0x7c00;
    const int exponent = max(ilogbf(x), -14);
    return sign | ((exponent + 14) * 1024 + (int)nearbyintf(ldexpf(fabsf(x), 10 - exponent)));
}

// The lower (0) or upper (1) float16 of a register.
static float from_half(unsigned pair, int which) {
    const unsigned half = pair >> 16 * which, exponent = half >> 10 & 31, mantissa = half & 1023;
    float size = __uint_as_float((exponent + 112) << 23 | mantissa << 13);
    if (exponent == 0) size = mantissa * 0x1p-24f;
    if (exponent == 31) size = mantissa ? NAN : INFINITY;
    return __uint_as_float(__float_as_uint(size) | (half & 0x8000) << 16);
}

static void mma(float4& c, uint4 a, uint2 b) {
    Thread& thread = threads[threadIdx.x];
    thread.a = a, thread.b = b, thread.c = c;
    pause_at(AT_MMA);
    c = thread.c;
}

// mma.m16n8k16, with each lane's elements where the PTX manual puts them.
static void run_mma(Thread* warp) {
    float a[16][16], b[16][8], product[16][8] = {};
    for (int lane = 0; lane < WARP; lane++) {
        const int group = lane / 4, pair = lane % 4 * 2;
        for (int i = 0; i < 2; i++) {
            a[group][pair + i] = from_half(warp[lane].a.x, i);
            a[group + 8][pair + i] = from_half(warp[lane].a.y, i);
            a[group][pair + 8 + i] = from_half(warp[lane].a.z, i);
            a[group + 8][pair + 8 + i] = from_half(warp[lane].a.w, i);
            b[pair + i][group] = from_half(warp[lane].b.x, i);
            b[pair + 8 + i][group] = from_half(warp[lane].b.y, i);
        }
    }
    for (int m = 0; m < 16; m++)
        for (int k = 0; k < 16; k++)
            for (int n = 0; n < 8; n++) product[m][n] += a[m][k] * b[k][n];
    for (int lane = 0; lane < WARP; lane++) {
        const int group = lane / 4, pair = lane % 4 * 2;
        warp[lane].c.x += product[group][pair];
        warp[lane].c.y += product[group][pair + 1];
        warp[lane].c.z += product[group + 8][pair];
        warp[lane].c.w += product[group + 8][pair + 1];
    }
}

#include SOURCE

// ---- The launch

// As the driver does, take each argument from an array of pointers, by the kernel's own signature.
static void** parameters;
static void (*run_kernel)();

template <class... Types, size_t... i> void call(void (*kernel)(Types...), std::index_sequence<i...>) {
    kernel(*(Types*)parameters[i]...);
}
template <class... Types> void call(void (*kernel)(Types...)) { call(kernel, std::index_sequence_for<Types...>()); }

static void run_thread() {
    run_kernel();
    pause_at(DONE);
}

static void run_until_paused(Thread& thread) {
    if (_setjmp(scheduler)) return;
    if (thread.started) _longjmp(thread.resume, 1);
    thread.started = true;
    static ucontext_t context;
    if (!context.uc_stack.ss_size) getcontext(&context);
    context.uc_stack.ss_sp = thread.stack;
    context.uc_stack.ss_size = sizeof thread.stack;
    makecontext(&context, run_thread, 0);
    setcontext(&context);
}

// Until the warp is at a barrier or done. False if its threads part ways, which would hang a card.
static bool run_warp(int first, bool falling) {
    Thread* warp = threads + first;
    for (;;) {
        for (int lane = 0; lane < WARP; lane++) {
            threadIdx.x = first + (falling ? WARP - 1 - lane : lane);
            run_until_paused(threads[threadIdx.x]);
        }
        const State state = warp[0].state;
        unsigned largest = 0;
        for (int lane = 0; lane < WARP; lane++) {
            if (warp[lane].state != state) return false;
            largest = max(largest, warp[lane].offered);
        }
        if (state == AT_BARRIER || state == DONE) return true;
        if (state == AT_MMA) run_mma(warp);
        for (int lane = 0; lane < WARP; lane++) {
            if (state == AT_SHUFFLE) warp[lane].taken = warp[lane ^ warp[lane].mask].offered;
            if (state == AT_REDUCE) warp[lane].taken = largest;
        }
    }
}

static bool run_block(bool falling, int shared_bytes) {
    memset(__start_block_memory, 0xff, __stop_block_memory - __start_block_memory);
    for (auto& thread : threads) thread.started = false;
    do {
        for (int first = 0; first < BLOCK_SIZE; first += WARP)
            if (!run_warp(falling ? BLOCK_SIZE - WARP - first : first, falling)) return false;
        for (auto& thread : threads)
            if (thread.state != threads[0].state) return false;
    } while (threads[0].state != DONE);
    const unsigned char* shared = (unsigned char*)shared_tiles;
    return std::all_of(shared + shared_bytes, shared + sizeof shared_tiles, [](int byte) { return byte == 0xff; });
}

extern "C" bool launch(const char* name, int rows, int directions, int size, int shared_bytes, void** given) {
    parameters = given;
    run_kernel = nullptr;
    if (!strcmp(name, "gru_forward")) run_kernel = [] { call(gru_forward); };
    if (!strcmp(name, "gru_backward")) run_kernel = [] { call(gru_backward); };
#ifdef HALF
    if (!strcmp(name, "gru_pack")) run_kernel = [] { call(gru_pack); };
#endif
    if (!run_kernel || size != BLOCK_SIZE || size % WARP || shared_bytes > SHARED_BYTES) return false;
    for (blockIdx.x = 0; blockIdx.x < rows; blockIdx.x++)
        for (blockIdx.y = 0; blockIdx.y < directions; blockIdx.y++)
            if (!run_block((blockIdx.x + blockIdx.y) % 2, shared_bytes)) return false;
    return true;
}
