/* Logs more than a pipe holds, says so on standard error, and exits with its heap alive. */

#include "check.h"

int main(int argc, const char *argv[]) {
    tenure_mutator *m = start(argc, argv, NULL);
    for (int i = 0; i < 1000; i++) OK(tenure_collect_young(m));
    fputs("exiting\n", stderr);
    return fflush(stderr);
}
