/* The load generator. Each loopback connection sends a request, checks the reply, and repeats.
 *
 * usage: load tcp|tls|udp raw|http PORT CONNECTIONS EXCHANGES REQUEST_FILE REPLY_FILE UPGRADE_FILE
 *
 * A raw reply must equal REPLY_FILE; an http reply must have status 200 and that body. An
 * UPGRADE_FILE that is not empty is sent first and must get status 101.
 *
 * It connects, makes one exchange on each connection and prints "ready". After a line on stdin it
 * makes EXCHANGES more, then prints "done" and their 99th percentile in ns. It exits when stdin
 * closes. */
#include "link.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>

enum { PATIENCE_S = 5, STATUS_SIZE = sizeof "HTTP/1.1 200" - 1 };

typedef struct {
    Link link;
    size_t sent, received, head_size;
    int matched; /* how much of the blank line after an HTTP head has been seen */
    int awaits_room;
    int64_t started_ns;
} Connection;

typedef struct {
    Bytes request, reply;
    int has_head;       /* whether an HTTP head comes before the reply */
    const char *status; /* how that head starts */
    long total, started, finished;
    int64_t *latencies_ns; /* owned; one an exchange */
    int epoll;
} Run;

static int64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void send_request(Run *run, Connection *connection)
{
    ssize_t sent = link_write(&connection->link, run->request.data + connection->sent,
                              run->request.size - connection->sent);
    if (sent == LINK_CLOSED) {
        fail("the server closed a connection");
    }
    connection->sent += sent > 0 ? sent : 0;
    int awaits_room = connection->sent < run->request.size;
    if (awaits_room != connection->awaits_room) {
        connection->awaits_room = awaits_room;
        watch(run->epoll, EPOLL_CTL_MOD, connection->link.fd,
              awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN, connection);
    }
}

static void start_exchange(Run *run, Connection *connection)
{
    if (run->started < run->total) {
        run->started++;
        connection->sent = connection->received = connection->head_size = 0;
        connection->matched = run->has_head ? 0 : 4;
        connection->started_ns = now_ns();
        send_request(run, connection);
    }
}

static void check_reply(Run *run, Connection *connection, const char *data, size_t size)
{
    for (; size > 0 && connection->matched < 4; data++, size--, connection->head_size++) {
        if (connection->head_size < STATUS_SIZE && *data != run->status[connection->head_size]) {
            fail("a reply had the wrong status");
        }
        connection->matched =
            *data == "\r\n\r\n"[connection->matched] ? connection->matched + 1 : 0;
    }
    if (size > run->reply.size - connection->received ||
        memcmp(data, run->reply.data + connection->received, size) != 0) {
        fail("a reply had the wrong bytes");
    }
    connection->received += size;
    if (connection->matched == 4 && connection->received == run->reply.size) {
        run->latencies_ns[run->finished++] = now_ns() - connection->started_ns;
        start_exchange(run, connection);
    }
}

static void on_readable(Run *run, Connection *connection)
{
    static char buffer[READ_SIZE];
    ssize_t size;
    do {
        size = link_read(&connection->link, buffer, sizeof buffer);
        if (size == LINK_CLOSED) {
            fail("the server closed a connection");
        }
        if (size > 0) {
            check_reply(run, connection, buffer, size);
        }
    } while (size > 0 && link_has_input(&connection->link));
}

static int compare_latencies(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static void exchange(Run *run, Connection *connections, long count, long total)
{
    run->total = total;
    run->started = run->finished = 0;
    for (long i = 0; i < count; i++) {
        start_exchange(run, &connections[i]);
    }
    while (run->finished < total) {
        struct epoll_event events[MAX_EVENTS];
        int ready = epoll_wait(run->epoll, events, MAX_EVENTS, PATIENCE_S * 1000);
        require(ready >= 0 || errno == EINTR, "epoll_wait");
        if (ready == 0) {
            fail("the server stopped replying");
        }
        for (int i = 0; i < ready; i++) {
            if (events[i].events & EPOLLOUT) {
                send_request(run, events[i].data.ptr);
            }
            if (events[i].events & ~EPOLLOUT) {
                on_readable(run, events[i].data.ptr);
            }
        }
    }
}

static void open_connection(Connection *connection, int type, int port, SSL_CTX *context)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct timeval patience = {.tv_sec = PATIENCE_S};
    /* Close by reset: thousands of sockets in TIME_WAIT would use up the machine's ports. */
    struct linger reset = {.l_onoff = 1};
    int fd = socket(AF_INET, type, 0);
    require(fd >= 0, "socket");
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    require(connect(fd, (struct sockaddr *)&address, sizeof address) == 0, "connect");
    link_open(&connection->link, fd, context);
    if (context != NULL && SSL_connect(connection->link.tls) != 1) {
        fail("the TLS handshake failed");
    }
    require(fcntl(fd, F_SETFL, O_NONBLOCK) == 0, "fcntl");
}

int main(int argc, char **argv)
{
    if (argc != 9) {
        fail("usage: load tcp|tls|udp raw|http PORT CONNECTIONS EXCHANGES REQUEST REPLY UPGRADE");
    }
    signal(SIGPIPE, SIG_IGN);
    setlinebuf(stdout);
    int type = strcmp(argv[1], "udp") == 0 ? SOCK_DGRAM : SOCK_STREAM;
    SSL_CTX *context = strcmp(argv[1], "tls") == 0 ? SSL_CTX_new(TLS_client_method()) : NULL;
    long count = atol(argv[4]), total = atol(argv[5]);
    Connection *connections = allocate(count, sizeof *connections);
    Run run = {.request = read_file(argv[8]),
               .reply = {"", 0},
               .has_head = 1,
               .status = "HTTP/1.1 101",
               .latencies_ns = allocate(count + total, sizeof(int64_t)),
               .epoll = epoll_create1(0)};
    for (long i = 0; i < count; i++) {
        open_connection(&connections[i], type, atoi(argv[3]), context);
        watch(run.epoll, EPOLL_CTL_ADD, connections[i].link.fd, EPOLLIN, &connections[i]);
    }
    if (run.request.size > 0) {
        exchange(&run, connections, count, count);
    }
    free(run.request.data);
    run.request = read_file(argv[6]);
    run.reply = read_file(argv[7]);
    run.has_head = strcmp(argv[2], "http") == 0;
    run.status = "HTTP/1.1 200";
    exchange(&run, connections, count, count);
    puts("ready");
    if (getchar() != EOF) {
        exchange(&run, connections, count, total);
        puts("done");
        qsort(run.latencies_ns, total, sizeof(int64_t), compare_latencies);
        printf("%lld\n", (long long)run.latencies_ns[total * 99 / 100]);
        getchar();
    }
    return 0;
}
