/* Usage: peer SEGMENT add|report. It adds itself to a tally in the segment, or prints the tally. */
#include <stdatomic.h>
#include <unistd.h>

#include <mcxt/mcxt.h>

enum { ROUNDS = 2000 };

typedef struct Tally {
    _Atomic uint32_t initializations;
    _Atomic uint32_t claims;
} Tally;

/* Slow, so that the other peers arrive meanwhile. */
static void start_tally(void *structure, size_t size, void *arg) {
    (void)size;
    Tally *tally = structure;
    ++*(_Atomic uint32_t *)arg;
    usleep(200000);
    tally->claims = 0;
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    ShmemSegment segment = ShmemCreate(argv[1], 1 << 20, &(ShmemOptions){.attach_if_exists = true});
    bool found;
    Tally *runs = ShmemSegmentInitStruct(segment, "runs", sizeof(Tally), &found);
    Tally *tally = ShmemSegmentInitStructWith(segment, "tally", sizeof(Tally), start_tally,
                                              (void *)&runs->initializations);
    if (strcmp(argv[2], "report") == 0) {
        printf("%u initializations, %u claims\n", runs->initializations, tally->claims);
        ShmemRemove(argv[1]);
    } else {
        for (int i = 0; i < ROUNDS; i++)
            tally->claims += (*(_Atomic uint32_t *)ShmemSegmentAlloc(segment, 12))++ == 0;
    }
    ShmemDetach(segment);
    return 0;
}
