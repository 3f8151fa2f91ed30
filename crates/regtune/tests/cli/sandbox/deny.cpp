// Runs a command as a container would: `deny WHAT COMMAND...`, where WHAT has a letter for each
// thing that is refused. m: mounts outside a user namespace. n: all namespaces. l: Landlock.
// Without arguments, its status says whether the kernel has Landlock.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstring>

int main(int argc, char **argv) {
    if (argc == 1) return syscall(SYS_landlock_create_ruleset, nullptr, 0, 1) < 1;
    auto answer = [&](char letter, unsigned error) { return strchr(argv[1], letter) ? SECCOMP_RET_ERRNO | error : SECCOMP_RET_ALLOW; };
    sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_landlock_create_ruleset, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, answer('l', ENOSYS)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unshare, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CLONE_NEWNS, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, answer('m', EPERM)),
        BPF_STMT(BPF_RET | BPF_K, answer('n', EPERM)),
    };
    sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) return 125;
    execvp(argv[2], argv + 2);
    return 127;
}
