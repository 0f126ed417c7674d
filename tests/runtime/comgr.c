// Prints the code object that AMD's comgr finds for a device in a bundle, as HIP asks for it.
// Usage: comgr BUNDLE DEVICE
#include <amd_comgr.h>
#include <stdio.h>
int main(int argc, char** argv) {
  static char bundle[1 << 22];
  size_t size = fread(bundle, 1, sizeof bundle, fopen(argv[1], "rb"));
  amd_comgr_data_t data;
  amd_comgr_code_object_info_t info = {argv[2], 0, 0};
  if (amd_comgr_create_data(AMD_COMGR_DATA_KIND_FATBIN, &data) || amd_comgr_set_data(data, size, bundle) ||
      amd_comgr_lookup_code_object(data, &info, 1))
    return 1;
  return fwrite(bundle + info.offset, 1, info.size, stdout) != info.size;
}
