#include "io/address.h"

#include <arpa/inet.h>

PyObject *pl_address_to_object(const pl_address *address)
{
    char host[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_INET) {
        inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host);
        return Py_BuildValue("si", host, ntohs(address->v4.sin_port));
    }
    if (address->any.sa_family == AF_INET6) {
        inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host);
        return Py_BuildValue("siII", host, ntohs(address->v6.sin6_port),
                             ntohl(address->v6.sin6_flowinfo), address->v6.sin6_scope_id);
    }
    Py_RETURN_NONE;
}

static bool parse_number(PyObject *tuple, Py_ssize_t index, long limit, uint32_t *value)
{
    int overflow = 0;
    PyObject *item = index < PyTuple_GET_SIZE(tuple) ? PyTuple_GET_ITEM(tuple, index) : NULL;
    long number = item == NULL              ? 0
                  : PyLong_CheckExact(item) ? PyLong_AsLongAndOverflow(item, &overflow)
                                            : -1;
    *value = (uint32_t)number;
    return number >= 0 && number <= limit;
}

bool pl_address_parse(PyObject *object, int family, pl_address *address)
{
    uint32_t port, flow, scope;
    if (!PyTuple_CheckExact(object) || PyTuple_GET_SIZE(object) < 2 ||
        PyTuple_GET_SIZE(object) > (family == AF_INET6 ? 4 : 2) || !pl_family_is_ip(family) ||
        !parse_number(object, 1, UINT16_MAX, &port) || !parse_number(object, 2, 0xFFFFF, &flow) ||
        !parse_number(object, 3, INT32_MAX, &scope)) {
        return false;
    }
    PyObject *host = PyTuple_GET_ITEM(object, 0);
    if (!PyUnicode_CheckExact(host) || !PyUnicode_IS_ASCII(host) ||
        strlen(PyUnicode_DATA(host)) != (size_t)PyUnicode_GET_LENGTH(host)) {
        return false;
    }
    memset(address, 0, sizeof *address);
    address->any.sa_family = (sa_family_t)family;
    if (family == AF_INET) {
        address->v4.sin_port = htons(port);
        return inet_pton(family, PyUnicode_DATA(host), &address->v4.sin_addr) == 1;
    }
    address->v6.sin6_port = htons(port);
    address->v6.sin6_flowinfo = htonl(flow);
    address->v6.sin6_scope_id = scope;
    return inet_pton(family, PyUnicode_DATA(host), &address->v6.sin6_addr) == 1;
}
