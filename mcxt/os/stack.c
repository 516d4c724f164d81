#include "mcxt/os/stack.h"

#if MCXT_OS_CAN_SAMPLE

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <stdatomic.h>
#include <unistd.h>

#include "mcxt/os/lock.h"
#include "mcxt/os/pages.h"

/* The loader leaves the program itself unnamed. */
static char program_file[4096];

bool mcxt_os_prepare_stacks(void) {
    static atomic_bool is_named;
    int saved_errno = errno;
    if (!atomic_exchange(&is_named, true) &&
        readlink("/proc/self/exe", program_file, sizeof program_file - 1) < 0)
        memcpy(program_file, "(program)", sizeof "(program)");
    void *frame;
    bool works = backtrace(&frame, 1) == 1;
    errno = saved_errno;
    return works;
}

size_t mcxt_os_stack(void **frames, size_t capacity) {
    /* In a static program, and before glibc 2.35, the unwinder takes a lock. */
    mcxt_delay_fork();
    int depth = backtrace(frames, (int)capacity);
    mcxt_allow_fork();
    return (size_t)depth;
}

static const char *loaded_file_name(const char *name) {
    return name != NULL && name[0] != '\0' ? name : program_file;
}

/* ---- From an address to its function ---- */

typedef struct loaded_file {
    uintptr_t address; /* that is looked for */
    uintptr_t bias;
    const char *name;
    const ElfW(Dyn) * dynamic;
} loaded_file;

#ifdef DLFO_STRUCT_HAS_EH_DBASE
static bool find_loaded_file(loaded_file *file) {
    struct dl_find_object found = {0};
    if (_dl_find_object((void *)file->address, &found) != 0)
        return false;
    const struct link_map *map = found.dlfo_link_map;
    *file = (loaded_file){file->address, map->l_addr, map->l_name, map->l_ld};
    return true;
}
#else
/* Before glibc 2.35 there is only this, which the unwinder also uses. Its lock is recursive. */
static int match_loaded_file(struct dl_phdr_info *object, size_t size, void *arg) {
    (void)size;
    loaded_file *file = arg;
    *file = (loaded_file){file->address, object->dlpi_addr, object->dlpi_name, NULL};
    bool holds_it = false;
    for (size_t at = 0; at < object->dlpi_phnum; at++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[at];
        uintptr_t start = file->bias + segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC)
            file->dynamic = (const ElfW(Dyn) *)start;
        holds_it |= segment->p_type == PT_LOAD && file->address - start < segment->p_memsz;
    }
    return holds_it;
}

static bool find_loaded_file(loaded_file *file) {
    return dl_iterate_phdr(match_loaded_file, file) != 0;
}
#endif

/* The loader has added the bias to these addresses, unless the section is read-only. */
static const void *dynamic_table(const loaded_file *file, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = file->dynamic; entry != NULL && entry->d_tag != DT_NULL;
         entry++) {
        uintptr_t address = entry->d_un.d_ptr;
        if (entry->d_tag == tag)
            return (const void *)(address < file->bias ? address + file->bias : address);
    }
    return NULL;
}

/* Only a hash table says how many there are. In GNU's, the last bucket's chain ends at the last. */
static size_t dynamic_symbol_count(const loaded_file *file) {
    const uint32_t *table = dynamic_table(file, DT_GNU_HASH);
    if (table == NULL) {
        const Elf_Symndx *classic = dynamic_table(file, DT_HASH);
        return classic != NULL ? classic[1] : 0;
    }
    uint32_t bucket_count = table[0];
    uint32_t first_hashed = table[1];
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / 4);
    size_t last = 0;
    for (size_t at = 0; at < bucket_count; at++)
        last = mcxt_max(last, buckets[at]);
    if (last < first_hashed)
        return first_hashed;
    while ((buckets[bucket_count + last - first_hashed] & 1) == 0)
        last++;
    return last + 1;
}

mcxt_frame_place mcxt_os_place_frame(uintptr_t address) {
    loaded_file file = {.address = address};
    if (!find_loaded_file(&file))
        return (mcxt_frame_place){.offset = address};
    mcxt_frame_place place = {loaded_file_name(file.name), address - file.bias, NULL};
    const ElfW(Sym) *symbols = dynamic_table(&file, DT_SYMTAB);
    const char *names = dynamic_table(&file, DT_STRTAB);
    size_t count = symbols != NULL && names != NULL ? dynamic_symbol_count(&file) : 0;
    for (size_t at = 0; at < count && place.function == NULL; at++) {
        const ElfW(Sym) *symbol = &symbols[at];
        if (ELF32_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF &&
            place.offset - symbol->st_value < symbol->st_size)
            place.function = names + symbol->st_name;
    }
    return place;
}

/* ---- Segments ---- */

static void find_build_id(const struct dl_phdr_info *object, const ElfW(Phdr) * notes,
                          mcxt_code_segment *segment) {
    const unsigned char *start = (const unsigned char *)(object->dlpi_addr + notes->p_vaddr);
    size_t alignment = notes->p_align == 8 ? 8 : 4;
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= notes->p_memsz;) {
        ElfW(Nhdr) note;
        memcpy(&note, start + at, sizeof note);
        const unsigned char *name = start + at + sizeof note;
        size_t body = mcxt_round_up(at + sizeof note + note.n_namesz, alignment);
        at = mcxt_round_up(body + note.n_descsz, alignment);
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && at <= notes->p_memsz &&
            memcmp(name, "GNU", 4) == 0) {
            segment->build_id = start + body;
            segment->build_id_size = note.n_descsz;
        }
    }
}

typedef struct segment_visit {
    mcxt_segment_visitor visit;
    void *arg;
} segment_visit;

static int visit_file_segments(struct dl_phdr_info *object, size_t size, void *arg) {
    (void)size;
    const segment_visit *visit = arg;
    mcxt_code_segment segment = {.file = loaded_file_name(object->dlpi_name)};
    for (size_t at = 0; at < object->dlpi_phnum; at++) {
        if (object->dlpi_phdr[at].p_type == PT_NOTE)
            find_build_id(object, &object->dlpi_phdr[at], &segment);
    }
    size_t page = mcxt_os_page_size();
    for (size_t at = 0; at < object->dlpi_phnum; at++) {
        const ElfW(Phdr) *header = &object->dlpi_phdr[at];
        if (header->p_type != PT_LOAD || !(header->p_flags & PF_X))
            continue;
        /* In whole pages, as the kernel maps it, and as profilers expect. */
        uintptr_t start = object->dlpi_addr + header->p_vaddr;
        segment.start = mcxt_round_down(start, page);
        segment.end = mcxt_round_up(start + header->p_memsz, page);
        segment.file_offset = header->p_offset - (start - segment.start);
        visit->visit(&segment, visit->arg);
    }
    return 0;
}

void mcxt_os_visit_code(mcxt_segment_visitor visit, void *arg) {
    mcxt_lock(MCXT_LOCK_LOADER);
    dl_iterate_phdr(visit_file_segments, &(segment_visit){visit, arg});
    mcxt_unlock(MCXT_LOCK_LOADER);
}

#else

bool mcxt_os_prepare_stacks(void) { return false; }

size_t mcxt_os_stack(void **frames, size_t capacity) {
    (void)frames, (void)capacity;
    return 0;
}

mcxt_frame_place mcxt_os_place_frame(uintptr_t address) {
    return (mcxt_frame_place){.offset = address};
}

void mcxt_os_visit_code(mcxt_segment_visitor visit, void *arg) { (void)visit, (void)arg; }

#endif
