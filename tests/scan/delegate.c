/* Stands in for libedgetpu. It claims no operator, so the network runs on the CPU.
   It does what the file $STAND_IN/mode says, and adds a line to $STAND_IN/opened each time it is opened. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct delegate {
    void *data;
    int (*prepare)(void *context, struct delegate *self);
    void *unused[5];
};

static FILE *open_file(const char *name, const char *how) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("STAND_IN"), name);
    return fopen(path, how);
}

static int mode_is(const char *wanted) {
    char mode[32] = "";
    FILE *file = open_file("mode", "r");
    fgets(mode, sizeof mode, file);
    fclose(file);
    return strcmp(mode, wanted) == 0;
}

static int prepare(void *context, struct delegate *self) {
    if (mode_is("segfault")) raise(SIGSEGV);
    if (mode_is("abort")) abort();
    while (mode_is("hang")) sleep(1);
    return mode_is("failing-prepare");
}

struct delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void *on_error) {
    FILE *log = open_file("opened", "a");
    fprintf(log, "%s=%s\n", count ? keys[0] : "device", count ? values[0] : "any");
    fclose(log);
    if (mode_is("no-device")) return NULL;
    struct delegate *delegate = calloc(1, sizeof *delegate);
    delegate->prepare = prepare;
    return delegate;
}

void tflite_plugin_destroy_delegate(struct delegate *delegate) { free(delegate); }
