// Every function that the library stands in front of. `next.rs` and the build script each include this table.
//
// A function has a version here if glibc has versions of it that differ. The library then exports that version alone,
// so a program that asks for another reaches glibc directly.

wrapped! {
    // Each passes the library on to the program that it starts.
    EXECVE "execve";
    EXECV "execv";
    EXECVPE "execvpe";
    EXECVP "execvp";
    EXECL "execl";
    EXECLE "execle";
    EXECLP "execlp";
    FEXECVE "fexecve";
    POSIX_SPAWN "posix_spawn" on_x86_64 "GLIBC_2.15";
    POSIX_SPAWNP "posix_spawnp" on_x86_64 "GLIBC_2.15";
    SYSTEM "system";
    POPEN "popen";
    // A thread needs a stack for the signal before the first one comes. The program may set a stack of its own.
    PTHREAD_CREATE "pthread_create";
    THRD_CREATE "thrd_create";
    SIGALTSTACK "sigaltstack";
    SIGACTION "sigaction";
    // The library stops before a call that would make it harmful. `dlsym` leads a foreign function interface to these.
    PRCTL "prctl";
    SYSCALL "syscall";
    MLOCKALL "mlockall";
    DLSYM "dlsym";

    #[heap]
    MALLOC "malloc";
    CALLOC "calloc";
    REALLOC "realloc";
    MEMALIGN "memalign";
    ALIGNED_ALLOC "aligned_alloc";
    POSIX_MEMALIGN "posix_memalign";
    VALLOC "valloc";
    PVALLOC "pvalloc";
    FREE "free";
    FREE_SIZED "free_sized";
    FREE_ALIGNED_SIZED "free_aligned_sized";
    MMAP "mmap";
    MMAP64 "mmap64";
    MUNMAP "munmap";
    MREMAP "mremap";
    MADVISE "madvise";
    EXIT "_exit";
    // Arrow exports its mimalloc under these names, so that a profiler can stand in front of it.
    ARROW_MALLOC "arrow_mi_malloc_aligned";
    ARROW_REALLOC "arrow_mi_realloc_aligned";
    ARROW_FREE "arrow_mi_free";
}
