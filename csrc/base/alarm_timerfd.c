/* The alarm on Linux. */
#include "base/alarm.h"
#include "base/time.h"

#include <sys/timerfd.h>

int pl_alarm_open(void)
{
    return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
}

void pl_alarm_set(int alarm, int64_t when_ns)
{
    struct itimerspec setting = {.it_value = {when_ns / PL_NS_PER_S, when_ns % PL_NS_PER_S}};
    timerfd_settime(alarm, TFD_TIMER_ABSTIME, &setting, NULL);
}

bool pl_alarm_wait(int alarm)
{
    uint64_t rings;
    return read(alarm, &rings, sizeof rings) >= 0 || errno == EINTR;
}
