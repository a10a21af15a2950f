#include "link.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>

void fail(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(1);
}

void fail_with_errno(const char *call)
{
    perror(call);
    exit(1);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    require(memory != NULL, "calloc");
    return memory;
}

Bytes read_file(const char *path)
{
    struct stat status;
    FILE *file = fopen(path, "rb");
    require(file != NULL && fstat(fileno(file), &status) == 0, path);
    Bytes bytes = {allocate(status.st_size + 1, 1), status.st_size};
    require(fread(bytes.data, 1, bytes.size, file) == bytes.size, path);
    fclose(file);
    return bytes;
}

void watch(int epoll, int operation, int fd, uint32_t events, void *owner)
{
    struct epoll_event event = {.events = events, .data.ptr = owner};
    require(epoll_ctl(epoll, operation, fd, &event) == 0, "epoll_ctl");
}

void link_open(Link *link, int fd, SSL_CTX *context)
{
    int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on); /* UDP refuses, harmlessly */
    link->fd = fd;
    link->tls = NULL;
    if (context != NULL) {
        link->tls = SSL_new(context);
        require(link->tls != NULL && SSL_set_fd(link->tls, fd), "SSL_new");
        SSL_set_read_ahead(link->tls, 1);
    }
}

static ssize_t tls_outcome(const Link *link, int result)
{
    if (result > 0) {
        return result;
    }
    int error = SSL_get_error(link->tls, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) {
        return LINK_BLOCKED;
    }
    ERR_clear_error();
    return LINK_CLOSED;
}

static ssize_t plain_outcome(ssize_t result)
{
    if (result > 0) {
        return result;
    }
    return result < 0 && errno == EAGAIN ? LINK_BLOCKED : LINK_CLOSED;
}

ssize_t link_read(Link *link, char *buffer, size_t size)
{
    return link->tls ? tls_outcome(link, SSL_read(link->tls, buffer, (int)size))
                     : plain_outcome(recv(link->fd, buffer, size, 0));
}

ssize_t link_write(Link *link, const char *data, size_t size)
{
    return link->tls ? tls_outcome(link, SSL_write(link->tls, data, (int)size))
                     : plain_outcome(send(link->fd, data, size, 0));
}

int link_has_input(const Link *link)
{
    return link->tls != NULL && SSL_has_pending(link->tls);
}
