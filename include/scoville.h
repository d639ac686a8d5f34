/* scoville.h: named spans for the scoville profiler's timeline.
 *
 *     scoville_begin_work("decode");
 *     ...
 *     scoville_end();
 *
 * Copy this file into your project. There is nothing to link. A span ends on the thread that began
 * it, and spans nest. Names are copied, up to 255 bytes. Outside `scoville run` a call tests one variable.
 * With SCOVILLE_DISABLE defined, or anywhere but on 64-bit Linux with GCC or Clang, it compiles to nothing.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef SCOVILLE_H
#define SCOVILLE_H

#include <stddef.h>
#include <stdint.h>

/* Later versions only add functions. Names that end in an underscore are private. */
#define SCOVILLE_H_VERSION 1

#if defined(__linux__) && defined(__LP64__) && defined(__GNUC__) && !defined(SCOVILLE_DISABLE)

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

typedef void (*scoville_sink_)(uint32_t operation, const char *name, size_t length, int64_t bytes);

/* Weak, so that a program without these two still links, and records no spans. */
static void *scoville_dlopen_(const char *, int) __attribute__((weakref("dlopen")));
static void *scoville_dlsym_(void *, const char *) __attribute__((weakref("dlsym")));

/* scoville serves its library from a nameless file of the same user. A stale path is not loaded,
 * and a privileged or static program loads nothing. */
static __attribute__((noinline, cold, unused)) scoville_sink_ scoville_find_(void) {
    const int saved_errno = errno, bind_now = 2;
    const char *path = getauxval(AT_SECURE) || !getauxval(AT_BASE) ? "" : getenv("SCOVILLE_SPANS_V1");
    scoville_sink_ sink = NULL;
    struct stat file;
    if (path && scoville_dlopen_ && scoville_dlsym_ && stat(path, &file) == 0 && S_ISREG(file.st_mode) &&
        file.st_nlink == 0 && file.st_uid == getauxval(AT_EUID)) {
        void *library = scoville_dlopen_(path, bind_now);
        void *symbol = library ? scoville_dlsym_(library, "scoville_span_v1") : NULL;
        memcpy(&sink, &symbol, sizeof sink);
    }
    errno = saved_errno;
    return sink;
}

static __inline void scoville_mark_(uint32_t operation, const char *name, int64_t bytes) {
    static int is_off;
    static scoville_sink_ found;
    scoville_sink_ sink;
    if (__builtin_expect(__atomic_load_n(&is_off, __ATOMIC_RELAXED), 1))
        return;
    sink = __atomic_load_n(&found, __ATOMIC_ACQUIRE);
    if (!sink) {
        sink = scoville_find_();
        if (!sink) {
            __atomic_store_n(&is_off, 1, __ATOMIC_RELAXED);
            return;
        }
        __atomic_store_n(&found, sink, __ATOMIC_RELEASE);
    }
    sink(operation, name, name ? strlen(name) : 0, bytes);
}

#else

#define scoville_mark_(operation, name, bytes) ((void)(name), (void)(bytes))

#endif

/* Begins a span that is neither work nor waiting, such as a phase that holds both. */
static __inline void scoville_begin(const char *name) { scoville_mark_(0, name, 0); }

/* Begins a span in which the thread works. */
static __inline void scoville_begin_work(const char *name) { scoville_mark_(1, name, 0); }

/* Begins a span in which the thread waits. */
static __inline void scoville_begin_wait(const char *name) { scoville_mark_(2, name, 0); }

/* Counts bytes taken, or if negative given back. */
static __inline void scoville_bytes(const char *name, int64_t bytes) { scoville_mark_(3, name, bytes); }

/* Ends this thread's innermost span. */
static __inline void scoville_end(void) { scoville_mark_(4, "", 0); }

#endif
