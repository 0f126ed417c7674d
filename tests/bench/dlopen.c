// Loads a library, which registers its code with the HIP runtime that is installed.
#include <dlfcn.h>
#include <unistd.h>
int main(int argc, char** argv) { _exit(argc < 2 || !dlopen(argv[1], RTLD_LAZY)); }
