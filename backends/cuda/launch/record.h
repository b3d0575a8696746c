/* What a launch passes to a kernel. The JIT, exported headers and the kernels themselves all
   compile this file, so it is C and includes nothing. */

/* Which kernel was launched, and from which line. Only the host reads it. */
typedef struct pto_launch_origin {
  const void* kernel;
  const char* file;
  long long line;
} pto_launch_origin;

enum { pto_launch_no_fault, pto_launch_writing_fault, pto_launch_has_fault };

/* In host memory that kernels can write, so that looking for a failed check costs no copy. */
typedef struct pto_launch_fault {
  int state;
  pto_launch_origin origin;
  long long check;
  long long values[6];
} pto_launch_fault;

/* The kernel's words follow this, in its first parameter. */
typedef struct pto_launch_record {
  pto_launch_fault* fault;
  pto_launch_origin origin;
  unsigned long long* mail;
  char* workspace;
  long long workspace_per_group;
  long long first_iteration; /* Of a kernel that does not loop over its grid. */
} pto_launch_record;
