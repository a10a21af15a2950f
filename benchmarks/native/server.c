/* A plain epoll server: one recv and one send a message.
 *
 * usage: server LISTENING_FD [REPLY_FILE [PEM_FILE]]
 *
 * Alone it echoes, and is the floor for the TCP echo row. Given a reply, it sends that for each
 * HTTP request without a body, and is the far end of the client rows. */
#include "link.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct {
    Link link;
    int matched; /* how much of the blank line that ends a request has been seen */
} Client;

static void send_all(Link *link, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t sent = link_write(link, data, size);
        if (sent == LINK_CLOSED) {
            return;
        }
        if (sent == LINK_BLOCKED) {
            poll(&(struct pollfd){.fd = link->fd, .events = POLLOUT}, 1, -1);
        } else {
            data += sent;
            size -= sent;
        }
    }
}

static void answer_requests(Client *client, const char *data, ssize_t size, Bytes reply)
{
    for (ssize_t i = 0; i < size; i++) {
        client->matched = data[i] == "\r\n\r\n"[client->matched] ? client->matched + 1 : 0;
        if (client->matched == 4) {
            client->matched = 0;
            send_all(&client->link, reply.data, reply.size);
        }
    }
}

static void on_readable(Client *client, Bytes reply)
{
    static char buffer[READ_SIZE];
    ssize_t size;
    do {
        size = link_read(&client->link, buffer, sizeof buffer);
        if (size > 0 && reply.data == NULL) {
            send_all(&client->link, buffer, size);
        } else if (size > 0) {
            answer_requests(client, buffer, size, reply);
        }
    } while (size > 0 && link_has_input(&client->link));
    if (size == LINK_CLOSED) {
        SSL_free(client->link.tls);
        close(client->link.fd);
        free(client);
    }
}

static void on_connection(int epoll, int listener, SSL_CTX *context)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    require(fd >= 0, "accept");
    Client *client = allocate(1, sizeof *client);
    link_open(&client->link, fd, context);
    if (context != NULL) {
        SSL_set_accept_state(client->link.tls);
    }
    watch(epoll, EPOLL_CTL_ADD, fd, EPOLLIN, client);
}

static SSL_CTX *server_context(const char *pem)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    require(context != NULL && SSL_CTX_use_certificate_chain_file(context, pem) &&
                SSL_CTX_use_PrivateKey_file(context, pem, SSL_FILETYPE_PEM),
            pem);
    return context;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fail("usage: server LISTENING_FD [REPLY_FILE [PEM_FILE]]");
    }
    signal(SIGPIPE, SIG_IGN);
    int listener = atoi(argv[1]);
    Bytes reply = argc > 2 ? read_file(argv[2]) : (Bytes){0};
    SSL_CTX *context = argc > 3 ? server_context(argv[3]) : NULL;
    int epoll = epoll_create1(0);
    watch(epoll, EPOLL_CTL_ADD, listener, EPOLLIN, NULL);
    for (;;) {
        struct epoll_event events[MAX_EVENTS];
        int count = epoll_wait(epoll, events, MAX_EVENTS, -1);
        require(count >= 0 || errno == EINTR, "epoll_wait");
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr == NULL) {
                on_connection(epoll, listener, context);
            } else {
                on_readable(events[i].data.ptr, reply);
            }
        }
    }
}
