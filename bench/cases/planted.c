/* A run of fixed work in three parts. Its argument is the percentage of the whole that the middle part adds. */
#include <stdlib.h>

#define WORK(steps) for (long step = 0; step < (steps); step++) state = (state ^ (state >> 7)) * 0x9e3779b97f4a7c15u

int main(int count, char **words) {
    const long percent = 1000000, planted = count > 1 ? atol(words[1]) : 0;
    unsigned long state = count;
    WORK(40 * percent);
    WORK((35 + planted) * percent); /* PLANTED */
    WORK(25 * percent);
    return state == 42;
}
