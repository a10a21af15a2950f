/* Simulation: a loop's virtual clock, and the steps from which a Python subclass builds a poll.
 *
 * The subclass decides when time passes. Everything here is guarded by the loop's lock. */
#ifndef PL_SIMULATION_PART_H
#define PL_SIMULATION_PART_H

#include "loop/observer.h"
#include "loop/simulation.h"
#include "parts.h"

#define PL_SIMULATION_NAMES(X)                                                                     \
    X(_on_begin)                                                                                   \
    X(_on_end)                                                                                     \
    X(_on_poll)                                                                                    \
    X(_on_schedule)                                                                                \
    X(_on_timeouts)

typedef struct {
    PyTypeObject *type;
    struct {
        PL_SIMULATION_NAMES(PL_NAME_FIELD)
    } names;
} pl_simulation_state;

typedef struct {
    PyObject_HEAD
    pl_loop *loop; /* owned, and never NULL; closing or collecting the loop ends the cycle */
    pl_simulation_state *shared;
    pl_simulation seam;
    pl_observer observer;
    bool is_polling;   /* _on_poll() is on the stack, and not inside poll() */
    bool is_following; /* the subclass hears of callbacks and of passes over Node's timers */
} pl_simulator;

/* What the loop is waiting for, as new lists. */
PyObject *pl_simulator_timers(pl_simulator *self, PyObject *unused);
PyObject *pl_simulator_timeout_lists(pl_simulator *self, PyObject *unused);
PyObject *pl_simulator_watches(pl_simulator *self, PyObject *unused);

#endif
