// A card made of a CPU: runs gru.cu with a coroutine for each CUDA thread, so that it can be tested with no GPU.
//
// Each warp runs as far ahead of the others as __syncthreads allows, in rising or falling order, and shared memory
// starts as NaN. So a missing barrier gives a wrong result, every time.
#define _XOPEN_SOURCE 700
#include <math.h>
#include <stddef.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __device__
#define __forceinline__ inline
#define __global__
#define __launch_bounds__(n)
#define __shared__ static __attribute__((section("block_memory")))

const int THREADS = 2 * H, WARP = 32;
struct alignas(16) float4 { float x, y, z, w; };
enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };

extern char __start_block_memory[], __stop_block_memory[];
static struct { int x, y; } threadIdx, blockIdx;
static struct { ucontext_t context; State state; float offered, taken; int mask; char stack[1 << 15]; } threads[THREADS];
static ucontext_t scheduler;

static void pause_at(State state) {
    threads[threadIdx.x].state = state;
    swapcontext(&threads[threadIdx.x].context, &scheduler);
}

static void __syncthreads() { pause_at(AT_BARRIER); }

static float __shfl_xor_sync(unsigned, float value, int mask) {
    threads[threadIdx.x].offered = value, threads[threadIdx.x].mask = mask;
    pause_at(AT_SHUFFLE);
    return threads[threadIdx.x].taken;
}

#include "gru.cu"

// As the driver does, take each argument from an array of pointers, by the kernel's own signature.
static void** parameters;
static bool forward;

template <class... Types, size_t... i> void call(void (*kernel)(Types...), std::index_sequence<i...>) {
    kernel(*(Types*)parameters[i]...);
}
template <class... Types> void call(void (*kernel)(Types...)) { call(kernel, std::index_sequence_for<Types...>()); }

static void run_thread() {
    forward ? call(gru_forward) : call(gru_backward);
    pause_at(DONE);
}

// Until the warp is at a barrier or done. False if its threads part ways, which would hang a card.
static bool run_warp(int first, bool falling) {
    for (;;) {
        for (int lane = 0; lane < WARP; lane++) {
            threadIdx.x = first + (falling ? WARP - 1 - lane : lane);
            swapcontext(&scheduler, &threads[threadIdx.x].context);
        }
        for (int i = first; i < first + WARP; i++) {
            if (threads[i].state != threads[first].state) return false;
            threads[i].taken = threads[i ^ threads[i].mask].offered;
        }
        if (threads[first].state != AT_SHUFFLE) return true;
    }
}

static bool run_block(bool falling) {
    memset(__start_block_memory, 0xff, __stop_block_memory - __start_block_memory);
    for (auto& thread : threads) {
        getcontext(&thread.context);
        thread.context.uc_stack.ss_sp = thread.stack, thread.context.uc_stack.ss_size = sizeof thread.stack;
        makecontext(&thread.context, run_thread, 0);
    }
    do {
        for (int first = 0; first < THREADS; first += WARP)
            if (!run_warp(falling ? THREADS - WARP - first : first, falling)) return false;
        for (auto& thread : threads)
            if (thread.state != threads[0].state) return false;
    } while (threads[0].state != DONE);
    return true;
}

extern "C" bool launch(const char* name, int rows, int directions, int size, void** given) {
    forward = !strcmp(name, "gru_forward"), parameters = given;
    if (size != THREADS || size % WARP || (!forward && strcmp(name, "gru_backward"))) return false;
    for (blockIdx.x = 0; blockIdx.x < rows; blockIdx.x++)
        for (blockIdx.y = 0; blockIdx.y < directions; blockIdx.y++)
            if (!run_block((blockIdx.x + blockIdx.y) % 2)) return false;
    return true;
}
