// resource.exe FILE NUMBER adds a resource of 20,000 bytes, as a tool that sets an icon does. Before that, it prints
// how the resources up to that number begin.
#include <stdio.h>
#include <windows.h>

int main(int count, char** arguments) {
  int number = atoi(arguments[2]);
  HMODULE module = LoadLibraryExA(arguments[1], NULL, LOAD_LIBRARY_AS_DATAFILE);
  for (int earlier = 1; earlier < number; earlier++) {
    printf("%.10s;", (char*)LoadResource(module, FindResourceA(module, MAKEINTRESOURCEA(earlier), RT_RCDATA)));
  }
  FreeLibrary(module);
  static char data[20000];
  sprintf(data, "resource %d", number);
  HANDLE update = BeginUpdateResourceA(arguments[1], FALSE);
  return !UpdateResourceA(update, RT_RCDATA, MAKEINTRESOURCEA(number), 0, data, sizeof data) || !EndUpdateResourceA(update, FALSE);
}
