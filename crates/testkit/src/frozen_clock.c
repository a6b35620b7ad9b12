// Preloaded into Redis, this stops its clock at the Unix second in FROZEN_AT.
// libfaketime cannot do that, because it deadlocks with Redis's allocator.
#include <stdlib.h>
#include <sys/time.h>

int gettimeofday(struct timeval *time, void *zone) {
  time->tv_sec = atol(getenv("FROZEN_AT"));
  time->tv_usec = 0;
  return 0;
}
