/* Stands in for the Edge TPU compiler. Like the real one, it is an x86-64 program that its bundled loader
   starts, and it works in a second process. Its output is the file `head` from its own folder, the network,
   and a line on what it could reach. The file `mode`, also there, picks a fault. */
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static FILE *open_in(const char *folder, const char *name, const char *how) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, how);
}

static void copy(FILE *from, FILE *to) {
    char buffer[65536];
    for (size_t size; (size = fread(buffer, 1, sizeof buffer, from));) fwrite(buffer, 1, size, to);
}

int main(int count, char **words) {
    const char *bundle = dirname(strdup(words[0])), *source = words[count - 1], *folder = words[count - 2];
    char mode[4096] = "";
    fgets(mode, sizeof mode, open_in(bundle, "mode", "r"));
    if (!strcmp(mode, "killed")) raise(SIGKILL);
    if (fork()) {
        int status;
        wait(&status);
        return status != 0;
    }
    /* A mode that is a path names a file to wait for. */
    while (mode[0] == '/' && access(mode, F_OK)) usleep(20000);
    FILE *log = open_in(folder, "network_edgetpu.log", "w"), *out = open_in(folder, "network_edgetpu.tflite", "w");
    fprintf(log, "Operator   Count   Status\n\nCONV_2D    35      %s\n",
            strcmp(mode, "unmapped") ? "Mapped to Edge TPU" : "Operation not supported");
    copy(open_in(bundle, "head", "r"), out);
    copy(fopen(source, "r"), out);
    fprintf(out, "\n{\"key\": %d, \"settings\": %d, \"sockets\": %d, \"user\": %d, \"nice\": %d, \"option\": \"%s\"}",
            !access("/var/lib/hearthgate/ca.pem", R_OK), !access("/var/lib/hearthgate/settings.db", R_OK),
            (socket(AF_INET, SOCK_STREAM, 0) >= 0) + (socket(AF_UNIX, SOCK_STREAM, 0) >= 0), (int)getuid(),
            getpriority(PRIO_PROCESS, 0), words[1]);
    puts("Compilation succeeded!");
    return 0;
}
