/* pyloop._core: the loop and the parts built on it. docs/architecture.md has the layers. */
#include "loop/module.h"
#include "parts.h"

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, pl_loop_exec},    {Py_mod_exec, pl_io_exec},    {Py_mod_exec, pl_simulation_exec},
    {Py_mod_exec, pl_promise_exec}, {Py_mod_exec, pl_pool_exec},  {Py_mod_exec, pl_executor_exec},
    {Py_mod_exec, pl_spawn_exec},   {Py_mod_exec, pl_child_exec}, {Py_mod_exec, pl_hosts_exec},
    {Py_mod_exec, pl_health_exec},  {Py_mod_exec, pl_trace_exec}, PL_MODULE_GIL_SLOT{0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,      .m_name = "pyloop._core", .m_doc = "The native core of pyloop.",
    .m_size = sizeof(pl_state), .m_slots = slots,         .m_traverse = pl_state_traverse,
    .m_clear = pl_state_clear,  .m_free = pl_state_free,
};

PyMODINIT_FUNC PyInit__core(void)
{
    return PyModuleDef_Init(&definition);
}
