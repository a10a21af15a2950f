/* Quick looks at what an answer from the hosts file depends on. Neither sends a packet. */
#include "base/time.h"
#include "base/python.h"
#include "parts.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* File times are coarse, so a second change soon after the first might leave them as they are. */
static const int64_t SETTLE_NS = 2 * PL_NS_PER_S;

enum { MOST_FILES = 4, STAMP_FIELDS = 4 };

static PyObject *stamp_files(PyObject *module, PyObject *const *paths, Py_ssize_t count)
{
    if (count > MOST_FILES) {
        return PyErr_Format(PyExc_TypeError, "stamp_files() takes at most %d paths", MOST_FILES);
    }
    int64_t stamps[MOST_FILES][STAMP_FIELDS] = {0};
    int64_t now_ns = pl_read_clock_ns(CLOCK_REALTIME);
    for (Py_ssize_t i = 0; i < count; i++) {
        const char *path = PyBytes_AsString(paths[i]);
        struct stat status;
        if (path == NULL) {
            return NULL;
        }
        if (stat(path, &status) < 0) {
            stamps[i][0] = -errno;
            continue;
        }
        int64_t changed_ns = (status.st_ctim.tv_sec * PL_NS_PER_S) + status.st_ctim.tv_nsec;
        if (llabs(now_ns - changed_ns) < SETTLE_NS) {
            Py_RETURN_NONE;
        }
        stamps[i][0] = status.st_size;
        stamps[i][1] = (int64_t)status.st_dev;
        stamps[i][2] = (int64_t)status.st_ino;
        stamps[i][3] = changed_ns;
    }
    return PyBytes_FromStringAndSize((char *)stamps, count * (Py_ssize_t)sizeof *stamps);
}

/* The test by which getaddrinfo() sorts its answers. */
static bool is_reachable(const void *address, socklen_t size)
{
    int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return false;
    }
    bool has_route = connect(fd, address, size) == 0;
    close(fd);
    return has_route;
}

static PyObject *loopback_routes(PyObject *module, PyObject *unused)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    return PyLong_FromLong((is_reachable(&v4, sizeof v4) ? 1 : 0) |
                           (is_reachable(&v6, sizeof v6) ? 2 : 0));
}

static PyMethodDef functions[] = {
    {"stamp_files", PL_METHOD(stamp_files), METH_FASTCALL, NULL},
    {"loopback_routes", loopback_routes, METH_NOARGS, NULL},
    {0},
};

int pl_hosts_exec(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
