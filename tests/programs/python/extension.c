/* A module whose function does some work and then calls back. */
#define Py_LIMITED_API 0x03090000
#include <Python.h>
#include <time.h>

#include "../traced.h"

TRACED void spin(long ms) {
    struct timespec begin, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &begin);
    do {
        for (volatile int turn = 0; turn < 100000; turn++) {}
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - begin.tv_sec) * 1000 + (now.tv_nsec - begin.tv_nsec) / 1000000 < ms);
}

TRACED PyObject *compute(PyObject *module, PyObject *callback) {
    spin(150);
    PyObject *result = PyObject_CallObject(callback, 0);
    STAY();
    return result;
}

static PyMethodDef methods[] = {{"compute", compute, METH_O}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "extension", .m_methods = methods};

PyObject *PyInit_extension(void) { return PyModule_Create(&definition); }
