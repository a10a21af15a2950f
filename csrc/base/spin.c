#include "base/spin.h"
#include "base/time.h"

/* A wait is lucky if it is cheaper than sleeping. The limit is long enough for a sleeping partner
 * to wake, so that two threads that both sleep can find their way back to both spinning. */
enum { LUCKY_NS = 12000, LIMIT_NS = 50000, MOST_MISSES = 12 };

static unsigned gil_offers; /* process-wide, as the GIL is */

bool pl_spin_is_worthwhile(pl_spin *spin)
{
    if (spin->rests == 0) {
        return true;
    }
    spin->rests--;
    return false;
}

void pl_spin_until(pl_spin *spin, bool (*is_over)(void *), void *argument)
{
    int64_t began_ns = pl_real_ns(), waited_ns = 0;
    while (waited_ns < LIMIT_NS && !is_over(argument)) {
        waited_ns = pl_real_ns() - began_ns;
    }
    if (waited_ns < LUCKY_NS) {
        spin->misses = 0;
    } else if (++spin->misses % 2 == 0) { /* the first of each two tries wakes the partner */
        spin->misses = Py_MIN(spin->misses, MOST_MISSES);
        spin->rests = 1U << spin->misses;
    }
}

unsigned pl_gil_offers(void)
{
    return __atomic_load_n(&gil_offers, __ATOMIC_RELAXED);
}

void pl_gil_offer(void)
{
    __atomic_fetch_add(&gil_offers, 1, __ATOMIC_RELAXED);
}
