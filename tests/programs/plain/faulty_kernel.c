// Preloaded, it does what a faulty kernel's return probes do: it makes a system call that a seccomp filter
// does not expect.
#include <linux/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int prctl(int option, unsigned long a, unsigned long b, unsigned long c, unsigned long d) {
    int status = syscall(SYS_prctl, option, a, b, c, d);
    if (option == PR_SET_SECCOMP) {
        syscall(SYS_getppid);
    }
    return status;
}
