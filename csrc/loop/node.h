/* What the files of Node's scheduling API share. */
#ifndef PL_NODE_H
#define PL_NODE_H

#include "loop/loop.h"

/* Cuts off a fraction, and makes anything outside 1 to 2**31 - 1 into 1. Returns -1 if it raised.
 */
int32_t pl_parse_delay_ms(pl_loop_state *shared, const char *function, PyObject *delay);

int pl_node_delay_exec(PyObject *module, pl_loop_state *shared);
int pl_node_types_exec(PyObject *module, pl_loop_state *shared);

#endif
