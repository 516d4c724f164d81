/* More of the stage: a segment of shared memory, and what its operations need. */
#ifndef FUZZ_SEGMENTS_H
#define FUZZ_SEGMENTS_H

#include "fuzz/harness/stage.h"

enum { STRUCT_NAMES = 6, VALID_STRUCT_NAMES = 4 };

/* From the segment's stored format. */
enum { FIRST_ENTRY_AT = 128, TOP_AT = 64, NEWEST_AT = 72, ENTRY_BYTES = 96 };

extern ShmemSegment segment;
extern const char *const struct_names[STRUCT_NAMES];
extern bool found;

/* A name that no other process uses, with a leading slash. */
const char *segment_name(void);
/* The start of the segment's mapping. */
char *segment_base(void);
/* ShmemTryCreate, while one of the process's resource limits is 0. */
ShmemSegment segment_starved(int resource, const char *name, size_t size, const ShmemOptions *with);
/* Puts a FIFO, a folder or an empty file at the name, checks that it is refused, and removes it. */
void segment_squat(int what);
/* Cuts the named segment's file short. */
void segment_truncate(size_t size);

/* Allocates in a child process, which must be able to use its contexts too. Returns the chunk. */
void *segment_allocate_in_child(size_t size);

/* An initialiser that checks for zeros, and writes the pattern. */
bool fill_zeroed(void *structure, size_t size, void *unused);

/* What an initialiser does once it has checked for zeros and written the pattern. */
typedef enum Manner { RETURNS, RAISES, NEEDS_ITSELF, DETACHES, NESTS, MANNERS } Manner;

/* ShmemSegmentInitStructWith. Sets found if the initialiser did not run. */
void *segment_initialize(size_t name, size_t size, int manner);

/* Initialises a structure in one new segment from the initialiser of its twin in another. */
void segments_nest(void);

extern ShmemStructInfo listed[STRUCT_NAMES];
/* Lists at most this many structures, and returns how many. */
size_t segment_list(size_t most);

#endif
