/* Scenes that make segments of their own, check all that happens in them, and leave nothing. */
#ifndef FUZZ_SEGMENT_SCENES_H
#define FUZZ_SEGMENT_SCENES_H

#include "fuzz/harness/segments.h"

/*
 * Names this many structures and finds them again. Each bit of `refusals` refuses 16 requests
 * for a table's memory, in turn. Unless `damage` is 0, it then chooses a bit of the index to flip.
 */
void segment_scene_names(size_t count, int refusals, size_t damage);

/* What another thread or process does in the middle of a search for a new name. */
typedef enum Intrusion {
    ADDS_SAME,
    ADDS_OTHER,
    SPOILS_TOP,
    SPOILS_ENTRY,
    DROPS_ENTRY,
    INTRUSIONS
} Intrusion;

/* It intrudes when the search asks for a table's memory, so it needs the library's probes. */
void segment_scene_intrusion(int intrusion);

/* How an initialiser ends. */
typedef enum Ending {
    RETURNS_FALSE,
    JUMPS,
    JUMPS_UNNOTICED,
    ABANDONS_ITSELF,
    EXITS_THREAD,
    FORKS,
    ENDINGS
} Ending;

/* Ends an initialiser so, perhaps from within another, and checks that the next starts afresh. */
void segment_scene_ending(int ending, bool nested);

/* Passes NULL for each argument that may not be, and uses a segment whose header is damaged. */
void segment_scene_refusals(void);

#endif
