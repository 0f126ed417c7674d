// The host code of a DLL or a program with a real C runtime.
#include <cstdio>
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, size_t, void*);

// It runs inside the entry point.
static int caught = [] {
  try {
    throw 7;
  } catch (int number) {
    return number;
  }
}();

extern "C" __declspec(dllexport) int run() {
  for (int time = 0; time < 2; time++) {
    int sum = hipLaunchKernel((void*)1, {1, 1, 20}, {1, 1, 300}, (void**)4000, 50000, (void*)600000);
    std::printf("caught %d, launched %d;", caught, sum);
    std::fflush(stdout);
  }
  return 0;
}

#ifdef PROGRAM
int main() { return run(); }
#endif
