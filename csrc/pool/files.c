/* The file jobs that take one trip to the pool and need no GIL there. */
#include "pool/cached.h"
#include "pool/job.h"
#include "pool/threads.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { FIRST_GUESS = 16 * 1024, LARGE_FILE = 512 * 1024, LONGEST_READ = 64 * 1024 * 1024 };

static int open_path(pl_job *job, int flags, int mode)
{
    int fd;
    do {
        fd = open(PyBytes_AS_STRING(job->path), flags | O_CLOEXEC, mode);
    } while (fd < 0 && errno == EINTR);
    job->error_number = fd < 0 ? errno : 0;
    return fd;
}

/* Reads until `*size` reaches `capacity`, and says whether it did. */
static bool fill(pl_job *job, int fd, char *buffer, size_t *size, size_t capacity)
{
    while (*size < capacity) {
        if (pl_job_is_abandoned(job)) {
            job->error_number = ECANCELED;
            return false;
        }
        ssize_t count = read(fd, buffer + *size, Py_MIN(capacity - *size, LONGEST_READ));
        if (count > 0) {
            *size += (size_t)count;
        } else if (count == 0 || errno != EINTR) {
            job->error_number = count == 0 ? 0 : errno;
            return false;
        }
    }
    return true;
}

/* A large file goes straight into its bytes object, so that the loop never has to copy it. */
static bool read_head(pl_job *job, int fd, size_t size)
{
    if (!pl_threads_enter_python()) {
        job->error_number = ENOMEM;
        return false;
    }
    job->head = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    job->error = PyErr_GetRaisedException();
    pl_threads_leave_python();
    return job->head != NULL && fill(job, fd, PyBytes_AS_STRING(job->head), &job->head_size, size);
}

static void read_rest(pl_job *job, int fd, size_t capacity)
{
    for (bool is_full = true; is_full; capacity *= 2) {
        void *buffer = realloc(job->buffer, capacity);
        if (buffer == NULL) {
            job->error_number = ENOMEM;
            return;
        }
        job->buffer = buffer;
        is_full = fill(job, fd, buffer, &job->size, capacity);
    }
}

/* The size is only a hint: pipes and /proc have none, and a file may change while it is read. */
static void read_file(pl_job *job)
{
    int fd = open_path(job, O_RDONLY, 0);
    if (fd < 0) {
        return;
    }
    struct stat status;
    size_t size = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    if (size > 0 && size < LARGE_FILE) {
        pl_cached_survey(fd, &status);
        read_rest(job, fd, size + 1);
    } else if (size == 0 || read_head(job, fd, size)) {
        read_rest(job, fd, FIRST_GUESS);
    }
    close(fd);
}

static bool read_cached(pl_job *job)
{
    job->buffer = pl_cached_read(PyBytes_AS_STRING(job->path), &job->size);
    return job->buffer != NULL;
}

static PyObject *finish_read(pl_job *job)
{
    PyObject *head = job->head;
    size_t head_size = job->head_size, size = job->size;
    if (head != NULL && size == 0 && head_size == (size_t)PyBytes_GET_SIZE(head)) {
        return Py_NewRef(head);
    }
    PyObject *whole = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(head_size + size));
    if (whole != NULL && head != NULL) {
        memcpy(PyBytes_AS_STRING(whole), PyBytes_AS_STRING(head), head_size);
    }
    if (whole != NULL && size > 0) {
        memcpy(PyBytes_AS_STRING(whole) + head_size, job->buffer, size);
    }
    return whole;
}

static void write_file(pl_job *job)
{
    int fd = open_path(job, job->options.flags, job->options.mode);
    if (fd < 0) {
        return;
    }
    const char *data = PyBytes_AS_STRING(job->input);
    size_t left = (size_t)PyBytes_GET_SIZE(job->input);
    while (left > 0 && job->error_number == 0) {
        ssize_t count = write(fd, data, left);
        if (count >= 0) {
            data += count;
            left -= (size_t)count;
        } else if (errno != EINTR) {
            job->error_number = errno;
        }
    }
    /* Some file systems report a full disk only here. */
    if (close(fd) < 0 && errno != EINTR && job->error_number == 0) {
        job->error_number = errno;
    }
}

static void stat_file(pl_job *job)
{
    const char *path = PyBytes_AS_STRING(job->path);
    job->buffer = malloc(sizeof(struct stat));
    if (job->buffer == NULL) {
        job->error_number = ENOMEM;
    } else if ((job->options.follows_links ? stat : lstat)(path, job->buffer) < 0) {
        job->error_number = errno;
    }
}

static double seconds(struct timespec time)
{
    return (double)time.tv_sec + ((double)time.tv_nsec * 1e-9);
}

/* A time may lie beyond what 64 bits of nanoseconds can hold. */
static PyObject *nanoseconds(struct timespec time)
{
    PyObject *whole = PyLong_FromLongLong(time.tv_sec), *part = NULL, *scale = NULL;
    PyObject *product = NULL;
    bool done = whole != NULL && PL_SET(part, PyLong_FromLong(time.tv_nsec)) &&
                PL_SET(scale, PyLong_FromLong(1000000000)) &&
                PL_SET(product, PyNumber_Multiply(whole, scale));
    PyObject *sum = done ? PyNumber_Add(product, part) : NULL;
    Py_XDECREF(whole);
    Py_XDECREF(part);
    Py_XDECREF(scale);
    Py_XDECREF(product);
    return sum;
}

/* The fields of os.stat_result that are a sequence, and a dictionary of the others. */
static PyObject *finish_stat(pl_job *job)
{
    typedef unsigned long long natural;
    typedef long long integer;
    const struct stat *s = job->buffer;
    return Py_BuildValue(
        "(IKKKIILLLL){sdsdsd sNsNsN sLsLsK}", (unsigned)s->st_mode, (natural)s->st_ino,
        (natural)s->st_dev, (natural)s->st_nlink, (unsigned)s->st_uid, (unsigned)s->st_gid,
        (integer)s->st_size, (integer)s->st_atime, (integer)s->st_mtime, (integer)s->st_ctime,
        "st_atime", seconds(s->st_atim), "st_mtime", seconds(s->st_mtim), "st_ctime",
        seconds(s->st_ctim), "st_atime_ns", nanoseconds(s->st_atim), "st_mtime_ns",
        nanoseconds(s->st_mtim), "st_ctime_ns", nanoseconds(s->st_ctim), "st_blksize",
        (integer)s->st_blksize, "st_blocks", (integer)s->st_blocks, "st_rdev", (natural)s->st_rdev);
}

const pl_job_kind pl_read_file_job = {
    .resource = "FSReqCallback", .try_now = read_cached, .work = read_file, .finish = finish_read};
const pl_job_kind pl_write_file_job = {
    .resource = "FSReqCallback", .must_finish = true, .work = write_file};
const pl_job_kind pl_stat_job = {
    .resource = "FSReqCallback", .work = stat_file, .finish = finish_stat};
