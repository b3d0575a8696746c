/* What the C programs here check with. Include an exported header first. */

static int failures;
static pto_error error;

#define CHECK(condition) \
  ((condition) ? 0       \
               : (++failures, printf("line %d: %s\n  %s\n", __LINE__, #condition, error.message)))
#define REFUSED(call, status, words) \
  CHECK((call) == (status) && strstr(error.message, words) != NULL)
