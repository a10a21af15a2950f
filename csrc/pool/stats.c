#include "pool/stats.h"
#include "pool/threads.h"

#include <stdatomic.h>

static atomic_llong queued, busy, completed, total_wait_ns, longest_wait_ns;

void pl_stats_reset(void)
{
    queued = busy = completed = total_wait_ns = longest_wait_ns = 0;
}

PyObject *pl_stats_read(void)
{
    return Py_BuildValue("ILLLLL", pl_threads_size(), atomic_load(&busy), atomic_load(&queued),
                         atomic_load(&completed), atomic_load(&total_wait_ns),
                         atomic_load(&longest_wait_ns));
}

void pl_stats_count_queued(void)
{
    queued++;
}

void pl_stats_count_withdrawn(void)
{
    queued--;
}

void pl_stats_count_begun(int64_t waited_ns)
{
    queued--;
    busy++;
    total_wait_ns += waited_ns;
    long long longest = longest_wait_ns;
    while (waited_ns > longest &&
           !atomic_compare_exchange_weak(&longest_wait_ns, &longest, waited_ns)) {
    }
}

void pl_stats_count_ended(void)
{
    busy--;
    completed++;
}
