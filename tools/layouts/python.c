/* Prints the offsets that crates/vm/src/python needs:
 *   cc -I"$INCLUDE" -I"$INCLUDE/internal" -I"$INCLUDE/internal/mimalloc" python.c && ./a.out
 * For 3.13 and later, those of layout.rs come from _Py_DebugOffsets; see debug_offsets.rs. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <stddef.h>
#if PY_MINOR_VERSION < 11
#include <frameobject.h>
#elif PY_MINOR_VERSION < 14
#include <internal/pycore_frame.h>
#else
#include <internal/pycore_interpframe_structs.h>
#endif
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>

#define SHOW(type, field) printf("%s.%s %zu\n", #type, #field, offsetof(type, field))

int main(void) {
#if PY_MINOR_VERSION < 13
    SHOW(_PyRuntimeState, interpreters.head);
    SHOW(PyThreadState, thread_id);
    SHOW(PyCodeObject, co_filename);
    SHOW(PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION >= 11
    SHOW(PyInterpreterState, threads.head);
    SHOW(PyThreadState, cframe);
    SHOW(_PyInterpreterFrame, previous);
    SHOW(_PyInterpreterFrame, f_code);
    SHOW(_PyInterpreterFrame, prev_instr);
    SHOW(PyCodeObject, co_qualname);
    SHOW(PyCodeObject, co_code_adaptive);
#else
    SHOW(PyInterpreterState, tstate_head);
    SHOW(PyThreadState, frame);
    SHOW(PyFrameObject, f_lasti);
    SHOW(PyCodeObject, co_name);
#endif
#endif
    /* What the search for a lock's holder reads. */
    SHOW(PyCodeObject, co_names);
    SHOW(PyCodeObject, co_stacksize);
    SHOW(PyFunctionObject, func_code);
#if PY_MINOR_VERSION >= 11
    SHOW(PyCodeObject, co_nlocalsplus);
    SHOW(PyCodeObject, co_exceptiontable);
    SHOW(_PyInterpreterFrame, localsplus);
#else
    SHOW(PyFrameObject, f_valuestack);
    SHOW(PyFrameObject, f_iblock);
    SHOW(PyFrameObject, f_blockstack);
    SHOW(PyFrameObject, f_localsplus);
#endif
#if PY_MINOR_VERSION >= 12
    SHOW(PyGenObject, gi_iframe);
#else
    SHOW(PyGenObject, gi_code);
#endif
    return 0;
}
