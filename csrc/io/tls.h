/* The shortcut through asyncio's SSLProtocol: reading and writing on an established connection that
 * is not paused. It drives ssl's own objects over their memory BIOs, so any SSLContext works. */
#ifndef PL_TLS_H
#define PL_TLS_H

#include "io/shortcut.h"

#define PL_TLS_NAMES(X)                                                                            \
    X(_app_protocol)                                                                               \
    X(_app_protocol_is_buffer)                                                                     \
    X(_app_reading_paused)                                                                         \
    X(_app_writing_paused)                                                                         \
    X(_call_eof_received)                                                                          \
    X(_control_ssl_reading)                                                                        \
    X(_do_read__buffered)                                                                          \
    X(_do_write)                                                                                   \
    X(_fatal_error)                                                                                \
    X(_ssl_protocol)                                                                               \
    X(_transport)                                                                                  \
    X(_ssl_reading_paused)                                                                         \
    X(_ssl_writing_paused)                                                                         \
    X(_start_shutdown) X(_state) X(_write_appdata) X(_write_slowly) X(pending) X(read) X(write)

typedef struct {
    PyTypeObject *type;
    PyObject *base, *inherited_write, *record_size;
    struct {
        PL_TLS_NAMES(PL_NAME_FIELD)
    } names;
} pl_tls_state;

enum { PL_TLS_RECORD_SIZE = 16 * 1024 }; /* the most plaintext in one record */

typedef struct {
    PyObject *owner; /* borrowed bytes, or NULL */
    Py_ssize_t start, size;
    PyThreadState *thread; /* the only one that may take it */
    bool holds_collector;  /* the garbage collector is off until it is taken */
} pl_tls_loan;

typedef struct {
    PyObject_HEAD
    pl_tls_state *state;
    /* Owned, and fixed. */
    pl_stream *stream;
    PyObject *protocol, *fields; /* asyncio's SSLProtocol and its __dict__ */
    PyObject *engine, *incoming, *outgoing, *backlog;
    PyObject *established, *try_again;            /* a state, and exception classes */
    PyObject *decrypt, *encrypt, *feed, *collect; /* unbound, of the engine and the two BIOs */
    pl_tls_loan loan; /* what the next request for this object's buffer gets */
} pl_tls;

/* Has ssl's objects work on a part of some bytes, which costs less than a memoryview does. Each
 * returns how much it used, or -1; the second decrypts one record, and gives 0 at the end. */
Py_ssize_t pl_tls_feed(pl_tls *self, PyObject *bytes, Py_ssize_t start, Py_ssize_t size);
Py_ssize_t pl_tls_decrypt(pl_tls *self, PyObject *bytes, Py_ssize_t start);

/* Calls a method of the protocol, with one argument or, given NULL, none. */
int pl_tls_tell_protocol(pl_tls *self, PyObject *method, PyObject *argument);

/* Whether one of the protocol's flags is False. */
static inline bool pl_tls_lacks(pl_tls *self, PyObject *flag)
{
    return pl_shortcut_has(self->fields, flag, Py_False);
}

static inline bool pl_tls_is_established(pl_tls *self)
{
    return pl_shortcut_has(self->fields, self->state->names._state, self->established);
}

/* Clears the exception being raised if it only says that the engine needs more from the peer. */
bool pl_tls_clear_if_try_again(pl_tls *self);

/* Ends the connection with the exception being raised, as asyncio's protocol would. */
int pl_tls_fail(pl_tls *self);

/* The write() of the transport that the application sees. */
PyObject *pl_tls_write(PyObject *module, PyObject *const *args, Py_ssize_t count,
                       PyObject *keywords);

#endif
