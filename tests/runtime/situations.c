// Loads libraries in an awkward situation. Usage: situations SITUATION LIBRARY...
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char** libraries;
static pthread_t main_thread;

static void load_all(void) {
  for (char** library = libraries; *library; library++)
    if (!dlopen(*library, RTLD_NOW)) exit(!!puts(dlerror()));
}

static void* load_after_main(void* unused) {
  pthread_join(main_thread, NULL);
  load_all();
  exit(0);
}

static void* churn(void* unused) {
  for (;;) {
    munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    dlclose(dlopen("libm.so.6", RTLD_NOW));
  }
}

int main(int argc, char** argv) {
  const char* situation = argv[1];
  pthread_t thread;
  libraries = argv + 2;
  main_thread = pthread_self();
  if (strcmp(situation, "main-has-ended") == 0) {
    pthread_create(&thread, NULL, load_after_main, NULL);
    pthread_exit(NULL);
  } else if (strcmp(situation, "own-namespace") == 0) {
    return !dlmopen(LM_ID_NEWLM, *libraries, RTLD_NOW);
  } else if (strcmp(situation, "busy") == 0) {
    pthread_create(&thread, NULL, churn, NULL);
  } else if (strcmp(situation, "new-environment") == 0) {
    unsetenv("PATH");
    unsetenv("REPOSITORY");
    setenv("HSA_OVERRIDE_GFX_VERSION", "9.0.10", 1);
  }
  load_all();
  if (strcmp(situation, "print-mappings") == 0) {
    FILE* maps = fopen("/proc/self/maps", "r");
    for (int byte; (byte = getc(maps)) != EOF;) putchar(byte);
    fflush(stdout);
  }
  _exit(0);
}
