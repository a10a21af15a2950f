/* IPv4 and IPv6 addresses, to and from the tuples of the socket module. */
#ifndef PL_ADDRESS_H
#define PL_ADDRESS_H

#include "base/compat.h"

#include <netinet/in.h>

/* All zeroes is no address. */
typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} pl_address;

static inline bool pl_family_is_ip(int family)
{
    return family == AF_INET || family == AF_INET6;
}

static inline socklen_t pl_address_size(const pl_address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

/* Returns a new tuple, or None for no address. */
PyObject *pl_address_to_object(const pl_address *address);

/* Succeeds only for a (numeric host, port) pair that needs no resolver. Never raises. */
bool pl_address_parse(PyObject *object, int family, pl_address *address);

#endif
