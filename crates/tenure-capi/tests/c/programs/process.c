/* The library leaves the process's errno, signals and fork handlers to the host. */

#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { LISTS = 64 };
static Cell *lists[LISTS];

static void grow(tenure_mutator *m, int cells) {
    for (int i = 0; i < cells; i++) {
        Cell *head = cell(m, i);
        head->next = lists[i % LISTS];
        lists[i % LISTS] = head;
    }
}

static void a_signal_that_the_host_blocks_waits_for_it(tenure_mutator *m) {
    OK(tenure_collect(m)); /* The workers are now alive, and were started before the signal was blocked. */
    sigset_t set;
    int taken;
    sigemptyset(&set), sigaddset(&set, SIGTERM);
    CHECK(!pthread_sigmask(SIG_BLOCK, &set, NULL) && !kill(getpid(), SIGTERM));
    OK(tenure_collect(m));
    CHECK(!sigwait(&set, &taken) && taken == SIGTERM);
}

static pthread_mutex_t interpreter = PTHREAD_MUTEX_INITIALIZER;
static void lock_interpreter(void) { pthread_mutex_lock(&interpreter); }
static void unlock_interpreter(void) { pthread_mutex_unlock(&interpreter); }

static _Atomic(tenure_mutator *) others;
static atomic_bool is_done;
static atomic_int reports;

static void count_report(tenure_scanner *scanner, void *data) { (void)scanner, (void)data, reports++; }

static void *interpret(void *unused) {
    tenure_mutator *m = tenure_attach(heap);
    OK(tenure_set_root_callback(m, count_report, NULL));
    OK(tenure_park(m));
    for (others = m; !is_done; nanosleep(&(struct timespec){0, 100000}, NULL)) {
        lock_interpreter();
        OK(tenure_unpark(m));
        for (int i = 0; i < 1000; i++) cell(m, i);
        OK(tenure_park(m));
        unlock_interpreter();
    }
    return unused;
}

static void a_fork_takes_the_hosts_lock_first_and_the_child_forgets_other_threads_callbacks(tenure_mutator *m) {
    pthread_t thread;
    OK(tenure_park(m));
    CHECK(!pthread_create(&thread, NULL, interpret, NULL));
    while (!others) sched_yield();
    for (int i = 0, status; i < 10; i++) {
        if (fork() == 0) {
            CHECK(tenure_unpark(others) == TENURE_WRONG_THREAD);
            OK(tenure_unpark(m));
            reports = 0;
            OK(tenure_collect(m));
            _exit(reports);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    is_done = true;
    CHECK(!pthread_join(thread, NULL));
    int status;
    if (fork() == 0) _exit(tenure_unpark(others)); /* Its thread has handed it over. */
    CHECK(wait(&status) > 0 && status == 0);
    OK(tenure_unpark(m));
}

int main(int argc, const char *argv[]) {
    alarm(300);
    CHECK(!pthread_atfork(lock_interpreter, unlock_interpreter, unlock_interpreter));
    errno = EDOM;
    tenure_mutator *m = start(argc, argv, NULL);
    tenure_frame frame;
    tenure_push(m, &frame, lists, TENURE_WIDE, LISTS);
    grow(m, 200000);
    OK(tenure_collect(m));
    CHECK(errno == EDOM);
    a_signal_that_the_host_blocks_waits_for_it(m);
    a_fork_takes_the_hosts_lock_first_and_the_child_forgets_other_threads_callbacks(m);
    return finish(m);
}
