// Preloaded, it makes `uname` report a kernel on which return probes and seccomp do not mix.
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *name) {
    int status = syscall(SYS_uname, name);
    strcpy(name->release, "6.12.5");
    strcpy(name->version, "#1 SMP Debian 6.12.5-1");
    return status;
}
