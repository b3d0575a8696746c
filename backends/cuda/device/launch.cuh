// The kernel's side of launch/record.h.

struct Launch : pto_launch_record {
  char* words[kWords];  // As pointers, so that the compiler knows tensors to be global.
};

// A kernel may be started while the one before it drains, which hides the time a launch takes.
INLINE void await_earlier_kernels() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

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
