// For Windows binaries with no C runtime. One of RUNTIME, START and LOADER is defined.
__declspec(dllimport) void* GetStdHandle(int);
__declspec(dllimport) int WriteFile(void*, const void*, unsigned, unsigned*, void*);
__declspec(dllimport) void ExitProcess(unsigned);
__declspec(dllimport) void* LoadLibraryA(const char*);
__declspec(dllimport) void* VirtualAlloc(void*, unsigned long long, unsigned, unsigned);

static void print(const char* text) {
  unsigned length = 0, written;
  while (text[length]) length++;
  WriteFile(GetStdHandle(-11), text, length, &written, 0);
}

#ifdef RUNTIME
// Prints each registered wrapper, and stops on a wrong pointer.
struct wrapper { char magic[4]; unsigned version; const unsigned char* data; unsigned long long index; };
static void* handle;
__declspec(dllexport) void** __hipRegisterFatBinary(const struct wrapper* w) {
  int split = w->magic[0] == 'H';
  char index[] = {' ', '0' + w->index, '\n', 0};
  print(split ? "split" : "fat");
  print(index);
  if (split ? w->data[2] != 'k' || w->data[8] != 's' : w->data[0] != '_' && w->data[0] != 'C') ExitProcess(70);
  return &handle;
}
__declspec(dllexport) void __hipUnregisterFatBinary(void) {}
__declspec(dllexport) void __hipRegisterFunction(void) {}
__declspec(dllexport) void __hipRegisterVar(void) {}
__declspec(dllexport) void __hipPopCallConfiguration(void) {}
__declspec(dllexport) void hipLaunchKernel(void) {}
#endif

#ifdef START
// Runs the constructors, which the linker sorts between these two.
typedef void (*constructor)(void);
__attribute__((section(".CRT$XCA"))) const constructor first = 0;
__attribute__((section(".CRT$XCZ"))) const constructor last = 0;
static void construct(void) {
  for (const constructor* volatile it = &first; it != &last; it++) if (*it) (*it)();
}
int atexit(void* function) { return 0; }
int start_library(void* module, unsigned reason, void* reserved) {
  if (reason == 1) construct();
  return 1;
}
void start_program(void) {
  construct();
  ExitProcess(0);
}
#endif

#ifdef LOADER
// Takes the libraries' preferred address first, so that both have to be rebased.
void load(void) {
  void* preferred = (void*)0x180000000;
  if (!VirtualAlloc(preferred, 1 << 20, 0x2000, 1)) ExitProcess(1);
  void *one = LoadLibraryA("case.dll"), *two = LoadLibraryA("compressed.dll");
  ExitProcess(one && two && one != preferred && two != preferred ? 0 : 2);
}
#endif
