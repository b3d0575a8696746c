// A kernel may be compiled and launched from a destructor, from atexit, or on a thread that
// outlives main. So no static object of this library, or of the LLVM inside it, is ever destroyed:
// the linker sends their registrations here.

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int __wrap___cxa_atexit(void (* /*destroy*/)(void*), void* /*object*/,
                                   void* /*library*/) {
  return 0;
}
