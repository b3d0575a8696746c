// The kernel's side of launch/record.h.

struct Launch : pto_launch_record {
  char* words[kWords];  // As pointers, so that the compiler knows tensors to be global.
};

// A kernel may be started while the one before it drains, which hides the time a launch takes.
INLINE void await_earlier_kernels() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

// An instruction that does nothing, and that every path must reach, keeps branches from becoming
// exits. compile/nvrtc.cpp asks for it where the assembler may have got one of those wrong.
struct Ending {
#ifdef PTO_ONE_EXIT
  INLINE ~Ending() { asm volatile("pmevent.mask 0;"); }
#endif
};

// Only the first fault since the host last looked is kept.
template <class... Values>
INLINE void report(const Launch& launch, int check, Values... values) {
  volatile pto_launch_fault* fault = launch.fault;
  if (fault->state != pto_launch_no_fault ||
      atomicCAS(&launch.fault->state, pto_launch_no_fault, pto_launch_writing_fault) !=
          pto_launch_no_fault)
    return;
  fault->origin.kernel = launch.origin.kernel;
  fault->origin.file = launch.origin.file;
  fault->origin.line = launch.origin.line;
  fault->check = check;
  int next = 0;
  ((fault->values[next++] = values), ...);
  __threadfence_system();
  fault->state = pto_launch_has_fault;
}
