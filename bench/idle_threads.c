/* Linked into a program, gives it 1,000 threads that do nothing. */
#include <pthread.h>
#include <unistd.h>

static void *idle(void *unused) {
    for (;;)
        pause();
    return unused;
}

__attribute__((constructor)) static void start_idle_threads(void) {
    for (int i = 0; i < 1000; i++)
        pthread_create(&(pthread_t){0}, NULL, idle, NULL);
    usleep(300000);
}
