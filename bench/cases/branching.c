/* Two threads that each spend SECONDS of CPU time in 4,096 different chains of calls. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

typedef unsigned Step(unsigned path, int depth);
static Step *const steps[8];

#define STEP(name, factor)                                                       \
    __attribute__((noinline)) static unsigned name(unsigned path, int depth) {   \
        if (depth > 0) return steps[path & 7](path >> 3, depth - 1) + factor;    \
        for (int i = 0; i < 2000; i++) path = (path ^ path >> 7) * factor + 1;   \
        return path;                                                             \
    }
STEP(a, 3) STEP(b, 5) STEP(c, 7) STEP(d, 11) STEP(e, 13) STEP(f, 17) STEP(g, 19) STEP(h, 23)
static Step *const steps[8] = {a, b, c, d, e, f, g, h};

static void *work(void *seconds) {
    struct timespec used = {0};
    volatile unsigned sum = 0;
    for (unsigned path = 0; used.tv_sec < atoi(seconds); path++) {
        sum += a(path, 4);
        if (path % 256 == 0) clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t other;
    if (argc != 2 || pthread_create(&other, NULL, work, argv[1])) return 1;
    work(argv[1]);
    return pthread_join(other, NULL);
}
