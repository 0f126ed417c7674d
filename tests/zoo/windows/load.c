// With IMPORTS, runs the DLL that it imports. Otherwise: load.exe DLL [TIMES] loads a DLL away from its preferred
// address, runs it and frees it, and fails if that has left memory behind. With TIMES 0 it holds the DLL until its
// input ends.
#include <stdio.h>
#include <windows.h>

#ifdef IMPORTS
__declspec(dllimport) int run(void);
int wmain(void) { return run(); }
#else
static size_t taken_memory(void) {
  size_t size = 0;
  MEMORY_BASIC_INFORMATION region;
  for (char* at = NULL; VirtualQuery(at, &region, sizeof region); at += region.RegionSize) {
    if (region.State != MEM_FREE) size += region.RegionSize;
  }
  return size;
}

int wmain(int count, wchar_t** arguments) {
  int times = count > 2 ? _wtoi(arguments[2]) : 1;
  void* preferred = (void*)0x180000000;
  if (!VirtualAlloc(preferred, 1 << 20, MEM_RESERVE, PAGE_NOACCESS)) return 1;
  LoadLibraryA("amdhip64_7.dll");
  size_t after_first = 0;
  for (int time = 0; time == 0 || time < times; time++) {
    HMODULE library = LoadLibraryExW(arguments[1], NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
    if (!library || library == preferred) return 2;
    FARPROC run = GetProcAddress(library, "run");
    if (run) run();
    while (times == 0 && getchar() != EOF) {}
    FreeLibrary(library);
    if (time == 0) after_first = taken_memory();
  }
  return taken_memory() == after_first ? 0 : 3;
}
#endif
