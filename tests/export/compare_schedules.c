/* An exported header must find the same extents and temporaries as the JIT. schedule.bin has the
   words of each launch, and then the bytes of its temporaries. */
#include <fenv.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "schedule.h"

int main(void) {
  FILE* const file = fopen("schedule.bin", "rb");
  int64_t expected[NAME_word_count + 1];
  int launch = 0;
  /* The caller's rounding mode changes nothing. */
  fesetround(FE_UPWARD);
  for (; fread(expected, sizeof expected, 1, file) == 1; ++launch) {
    int64_t words[NAME_word_count + 1] = {0};
    memcpy(words, expected, kGivenWords * sizeof *words);
    NAME_append_extents(words);
    words[NAME_word_count] = (int64_t)NAME_place_temporaries(words, 0);
    for (int word = 0; word <= NAME_word_count; ++word) {
      if (words[word] == expected[word]) continue;
      printf("word %d of launch %d is %lld, not %lld\n", word, launch, (long long)words[word],
             (long long)expected[word]);
      return 1;
    }
  }
  fclose(file);
  return launch == 0 || fegetround() != FE_UPWARD;
}
