#include "mcxt/sampling/samples.h"

#include "mcxt/base/probe.h"
#include "mcxt/os/lock.h"
#include "mcxt/os/pages.h"
#include "mcxt/sampling/site_table.h"
#include "mcxt/source/record_pool.h"

/* At the default rate, there is one for each sample until the process holds 32 GB. */
#define SAMPLE_BUCKET_BITS 16
#define SAMPLE_BUCKETS ((size_t)1 << SAMPLE_BUCKET_BITS)

MCXT_HEAP_STATE static _Atomic(mcxt_sample *) *sample_buckets;
MCXT_HEAP_STATE static mcxt_record_pool sample_pool = {.record_size = sizeof(mcxt_sample)};
MCXT_HEAP_STATE static mcxt_sample_list *lane_lists;

bool mcxt_samples_prepare(void) {
    mcxt_lock(MCXT_LOCK_SAMPLES);
    if (sample_buckets == NULL)
        sample_buckets = mcxt_os_map(SAMPLE_BUCKETS * sizeof *sample_buckets);
    bool is_ready = sample_buckets != NULL && mcxt_sites_prepare();
    mcxt_unlock(MCXT_LOCK_SAMPLES);
    return is_ready;
}

void mcxt_samples_add_lane(mcxt_sample_list *list, MemoryContext concurrent) {
    mcxt_lock(MCXT_LOCK_SAMPLES);
    list->lane_of = concurrent;
    list->next_lane = lane_lists;
    list->link_to_lane = &lane_lists;
    if (lane_lists != NULL)
        lane_lists->link_to_lane = &list->next_lane;
    lane_lists = list;
    mcxt_unlock(MCXT_LOCK_SAMPLES);
}

void mcxt_samples_remove_lane(mcxt_sample_list *list) {
    mcxt_lock(MCXT_LOCK_SAMPLES);
    *list->link_to_lane = list->next_lane;
    if (list->next_lane != NULL)
        list->next_lane->link_to_lane = list->link_to_lane;
    mcxt_unlock(MCXT_LOCK_SAMPLES);
}

static _Atomic(mcxt_sample *) *sample_bucket_for(const void *pointer) {
    return &sample_buckets[(uintptr_t)pointer * MCXT_SCRAMBLER >> (64 - SAMPLE_BUCKET_BITS)];
}

static void enter_sample_bucket(mcxt_sample *sample) {
    _Atomic(mcxt_sample *) *bucket = sample_bucket_for(sample->chunk.pointer);
    mcxt_sample *next = *bucket;
    sample->next_in_bucket = next;
    sample->link_in_bucket = bucket;
    if (next != NULL)
        next->link_in_bucket = &sample->next_in_bucket;
    *bucket = sample;
}

static void leave_sample_bucket(const mcxt_sample *sample) {
    mcxt_sample *next = sample->next_in_bucket;
    *sample->link_in_bucket = next;
    if (next != NULL)
        next->link_in_bucket = sample->link_in_bucket;
}

mcxt_sample *mcxt_sample_add(mcxt_sample_list *list, const mcxt_sample *model,
                             const mcxt_trace *trace) {
    mcxt_path path;
    if (trace != NULL)
        mcxt_path_write(&path, model->context);
    mcxt_lock(MCXT_LOCK_SAMPLES);
    mcxt_sample *sample = mcxt_pool_take(&sample_pool);
    if (sample != NULL) {
        memcpy(sample, model, sizeof *sample);
        sample->site = trace != NULL ? mcxt_site_hold(trace->frames, trace->depth, &path) : NULL;
        if (sample->site != NULL)
            mcxt_estimate_add(&sample->site->allocated, sample->weight, sample->chunk.size);
        enter_sample_bucket(sample);
        sample->older = list->newest;
        sample->link_in_list = &list->newest;
        if (sample->older != NULL)
            sample->older->link_in_list = &sample->older;
        list->newest = sample;
    }
    mcxt_unlock(MCXT_LOCK_SAMPLES);
    return sample;
}

mcxt_sample *mcxt_sample_of(MemoryContext context, const void *pointer) {
    _Atomic(mcxt_sample *) *bucket = sample_bucket_for(pointer);
    /* If the caller's own chunk is there, no other thread can empty the bucket. */
    if (MCXT_LIKELY(atomic_load_explicit(bucket, memory_order_relaxed) == NULL))
        return NULL;
    mcxt_lock(MCXT_LOCK_SAMPLES);
    mcxt_sample *sample = *bucket;
    while (sample != NULL && (sample->chunk.pointer != pointer || sample->context != context))
        sample = sample->next_in_bucket;
    mcxt_unlock(MCXT_LOCK_SAMPLES);
    return sample;
}

void mcxt_sample_resized(mcxt_sample *sample, const mcxt_chunk *chunk,
                         struct mcxt_guard_slot *guard) {
    mcxt_lock(MCXT_LOCK_SAMPLES);
    leave_sample_bucket(sample);
    sample->chunk = *chunk;
    sample->guard = guard;
    enter_sample_bucket(sample);
    mcxt_unlock(MCXT_LOCK_SAMPLES);
}

void mcxt_sample_remove(mcxt_sample *sample) {
    mcxt_lock(MCXT_LOCK_SAMPLES);
    leave_sample_bucket(sample);
    *sample->link_in_list = sample->older;
    if (sample->older != NULL)
        sample->older->link_in_list = sample->link_in_list;
    if (sample->site != NULL)
        sample->site->holders--;
    mcxt_pool_give(&sample_pool, sample);
    mcxt_unlock(MCXT_LOCK_SAMPLES);
}

static void visit_listed_samples(const mcxt_sample_list *list, void (*visit)(mcxt_sample *sample)) {
    for (mcxt_sample *sample = list != NULL ? list->newest : NULL; sample != NULL;
         sample = sample->older)
        visit(sample);
}

void mcxt_samples_visit(MemoryContext root, mcxt_list_finder list_of,
                        void (*visit)(mcxt_sample *sample)) {
    MCXT_FOR_SUBTREE(each, root) {
        if (!each->is_concurrent) {
            visit_listed_samples(list_of(each), visit);
            continue;
        }
        for (const mcxt_sample_list *list = lane_lists; list != NULL; list = list->next_lane) {
            if (list->lane_of == each)
                visit_listed_samples(list, visit);
        }
    }
}

void mcxt_samples_visit_all(void (*visit)(mcxt_sample *sample)) {
    for (size_t at = 0; at < SAMPLE_BUCKETS; at++) {
        for (mcxt_sample *sample = sample_buckets[at]; sample != NULL;
             sample = sample->next_in_bucket)
            visit(sample);
    }
}
