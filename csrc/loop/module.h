/* What the loop's files give to the Loop type and the module. No part needs it. */
#ifndef PL_LOOP_MODULE_H
#define PL_LOOP_MODULE_H

#include "loop/loop.h"

typedef PyObject *pl_keywords_method(pl_loop *loop, PyObject *const *args, Py_ssize_t count,
                                     PyObject *keywords);
typedef PyObject *pl_positional_method(pl_loop *loop, PyObject *const *args, Py_ssize_t count);
typedef PyObject *pl_unary_method(pl_loop *loop, PyObject *argument);

/* driver.c */
pl_unary_method pl_loop_turn;
pl_positional_method pl_loop_call_main;

/* asyncio_api.c */
pl_keywords_method pl_loop_call_soon, pl_loop_call_soon_threadsafe, pl_loop_call_later,
    pl_loop_call_at;

/* Calls asyncio.BaseEventLoop's method of that name. */
PyObject *pl_loop_call_inherited(pl_loop *loop, PyObject *name, PyObject *const *args,
                                 Py_ssize_t count, PyObject *keywords);

/* tasks.c */
pl_keywords_method pl_loop_create_task;

/* watch_api.c */
pl_keywords_method pl_loop_add_reader, pl_loop_add_writer;
pl_unary_method pl_loop_remove_reader, pl_loop_remove_writer, pl_loop_watch_of,
    pl_loop_native_transports;
pl_positional_method pl_loop_reference_reader;

/* waiting.c */
pl_unary_method pl_loop_drop_node_work;

/* loop.c */
int pl_loop_open(pl_loop *loop, pl_state *state);
int pl_loop_close(pl_loop *loop);
int pl_loop_traverse(PyObject *self, visitproc visit, void *arg);
int pl_loop_clear(PyObject *self);

int pl_loop_exec(PyObject *module);
int pl_handle_types_exec(PyObject *module, pl_loop_state *shared);
int pl_node_api_exec(PyObject *module, pl_loop_state *shared);

#endif
