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

typedef PyObject *pl_simulator_method(pl_simulator *self, PyObject *argument);

/* hooks.c */
void pl_simulator_init_hooks(pl_simulator *self);
pl_simulator_method pl_simulator_follow;

/* clock.c */
pl_simulator_method pl_simulator_move_to, pl_simulator_set_flowing;
PyObject *pl_simulator_get_now_ns(pl_simulator *self, void *unused);

/* poll.c */
pl_simulator_method pl_simulator_poll, pl_simulator_take_ready, pl_simulator_make_ready,
    pl_simulator_is_from_thread, pl_simulator_is_slow_job;

/* inventory.c */
pl_simulator_method pl_simulator_next_timers, pl_simulator_timers, pl_simulator_timeout_lists,
    pl_simulator_watches;

#endif
