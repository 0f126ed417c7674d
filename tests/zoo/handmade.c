// What clang emits for a HIP unit, around a bundle of the test's choice in the file BUNDLE.
#ifndef FLAGS
#define FLAGS "a"
#endif
__asm__(".pushsection .hip_fatbin,\"" FLAGS "\"\n.p2align 12\n.globl fatbin\n"
#ifndef EXPORTED
        ".hidden fatbin\n"
#endif
        "fatbin: .incbin \"" BUNDLE "\"\n.popsection");
extern const char fatbin[];

#ifdef REFERENCE
const char* const reference = fatbin;
#endif

#ifndef NO_WRAPPER
__attribute__((section(".hipFatBinSegment"))) static struct {
  unsigned magic, version;
  const void *data, *unused;
} wrapper = {0x48495046, 1, fatbin, 0};
void** __hipRegisterFatBinary(void*);
static void** handle;
__attribute__((constructor)) static void start(void) { handle = __hipRegisterFatBinary(&wrapper); }
#define REFUSED !handle
#else
#define REFUSED 0
#endif

static volatile char zeroed[20000];
static volatile char filled = 7;
int check_host(void) { return zeroed[0] + zeroed[19999] + filled - 7 + REFUSED; }
int main(void) { return check_host(); }
