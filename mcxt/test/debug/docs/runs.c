#include <mcxt/mcxt.h>
#include <stdio.h>

typedef struct Run {
    char letter;
    int length;
} Run;

static Run *extend(Run *run, char letter) {
    if (run == NULL) {
        run = palloc0_object(Run); /* the bug: this is the row's context */
        run->letter = letter;
    }
    run->length++;
    return run;
}

int main(void) {
    MemoryContext row = AllocSetContextCreate(TopMemoryContext, "row", ALLOCSET_DEFAULT_SIZES);
    MemoryContextSwitchTo(row);
    Run *run = NULL;
    for (const char *at = "aa"; *at != '\0'; at++) {
        run = extend(run, *at);
        if (run->length > 1)
            printf("%c repeats\n", *at);
        MemoryContextReset(row);
    }
    return 0;
}
