// What a launch passes to a kernel, and how a failed check reaches the host. launch.hpp has the
// host's side of both structures.

struct FaultRecord {
  int state;  // 0 free, 1 being written, 2 complete
  i64 origin[3];
  i64 fields[7];
};

struct Launch {
  FaultRecord* fault;
  i64 origin[3];
  u64* mail;
  char* workspace;
  i64 workspace_per_group;
  char* words[kWords];  // As pointers, so that the compiler knows tensors to be global.
};

// A kernel may be started while the one before it drains, which hides the time a launch takes.
INLINE void await_earlier_kernels() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

// Only the first fault since the host last looked is kept.
template <class... Fields>
INLINE void report(const Launch& launch, Fields... fields) {
  volatile FaultRecord* record = launch.fault;
  if (record->state != 0 || atomicCAS(&launch.fault->state, 0, 1) != 0) return;
  for (int k = 0; k < 3; ++k) record->origin[k] = launch.origin[k];
  int next = 0;
  ((record->fields[next++] = fields), ...);
  __threadfence_system();
  record->state = 2;
}
