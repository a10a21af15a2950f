/* What the load generator and the server share: a socket that may speak TLS, and small helpers.
 * Both are single-threaded, and exit with a message on any error that they do not expect. */
#ifndef BENCH_LINK_H
#define BENCH_LINK_H

#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for accept4 */

#include <openssl/ssl.h>
#include <stdint.h>
#include <sys/types.h>

enum { LINK_BLOCKED = -1, LINK_CLOSED = -2, READ_SIZE = 256 * 1024, MAX_EVENTS = 1024 };

typedef struct {
    int fd;
    SSL *tls; /* owned; NULL on a plain socket */
} Link;

typedef struct {
    char *data; /* owned */
    size_t size;
} Bytes;

/* Each returns the number of bytes moved, LINK_BLOCKED or LINK_CLOSED. */
ssize_t link_read(Link *link, char *buffer, size_t size);
ssize_t link_write(Link *link, const char *data, size_t size);

/* Whether TLS holds input that epoll will not announce. */
int link_has_input(const Link *link);
/* Turns Nagle's algorithm off and, given a context, puts TLS on the socket. */
void link_open(Link *link, int fd, SSL_CTX *context);
void watch(int epoll, int operation, int fd, uint32_t events, void *owner);

_Noreturn void fail(const char *message);
_Noreturn void fail_with_errno(const char *call);
void *allocate(size_t count, size_t size);
Bytes read_file(const char *path);

static inline void require(int succeeded, const char *call)
{
    if (!succeeded) {
        fail_with_errno(call);
    }
}

#endif
