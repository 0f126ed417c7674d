// With the GPU code of other objects, this makes the Python module `demo.native`.
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "native"};
PyMODINIT_FUNC PyInit_native(void) { return PyModuleDef_Init(&module); }
