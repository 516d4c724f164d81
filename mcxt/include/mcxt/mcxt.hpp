/*
 * mcxt for C++17: an owning handle, a scope guard and a std::pmr::memory_resource. They report
 * failure with exceptions, since a longjmp would skip destructors.
 */
#ifndef MCXT_HPP
#define MCXT_HPP

#include <memory>
#include <memory_resource>
#include <new>
#include <stdexcept>

#include "mcxt.h"

/* The loader must not give one copy of the library the inline functions of another. */
#if !MCXT_FOR_WINDOWS && defined(MCXT_HIDE_SYMBOLS)
#pragma GCC visibility push(hidden)
#elif defined(__ELF__)
#pragma GCC visibility push(protected)
#else
#pragma GCC visibility push(default)
#endif

namespace mcxt {

#ifdef MCXT_PREFIX
inline namespace MCXT_PREFIXED(copy) {
#endif

    /** An error of the library's, as an exception. */
    class error : public std::runtime_error {
      public:
        error(int code, const char *message) : std::runtime_error(message), code_(code) {}

        /** As mcxt_error_code gave it. */
        int code() const noexcept { return code_; }

      private:
        int code_;
    };

    /** Makes this thread's errors throw mcxt::error for as long as the guard lives. */
    class scoped_exceptions {
      public:
        [[nodiscard]] scoped_exceptions() noexcept {
            mcxt_save_recovery_point(&before_);
            mcxt_set_error_hook(throw_error, nullptr);
        }
        scoped_exceptions(const scoped_exceptions &) = delete;
        scoped_exceptions &operator=(const scoped_exceptions &) = delete;
        ~scoped_exceptions() { mcxt_recover(&before_); }

      private:
        static void throw_error(int code, const char *message, void * /*arg*/) {
            throw error(code, message);
        }

        mcxt_recovery_point before_;
    };

    /** Deletes a context; the deleter of unique_context. */
    struct context_deleter {
        void operator()(MemoryContext context) const noexcept { MemoryContextDelete(context); }
    };

    /** Owns a context. It must end before the context's parent is reset or deleted. */
    using unique_context = std::unique_ptr<MemoryContextData, context_deleter>;

    /** Creates a context. Throws std::bad_alloc, or std::invalid_argument for bad options. */
    [[nodiscard]] inline unique_context make_context(MemoryContext parent, const char *name,
                                                     const MemoryContextOptions &options = {}) {
        MemoryContext context = MemoryContextTryCreate(parent, name, &options);
        if (context != nullptr)
            return unique_context(context);
        if (mcxt_error_code() == MCXT_ERROR_OUT_OF_MEMORY)
            throw std::bad_alloc();
        throw std::invalid_argument(mcxt_error_message());
    }

    /** Makes a context current for as long as the guard lives. */
    class scoped_switch {
      public:
        [[nodiscard]] explicit scoped_switch(MemoryContext context)
            : old_(MemoryContextSwitchTo(context)) {}
        scoped_switch(const scoped_switch &) = delete;
        scoped_switch &operator=(const scoped_switch &) = delete;
        ~scoped_switch() { MemoryContextSwitchTo(old_); }

      private:
        MemoryContext old_;
    };

    /**
     * Lets std::pmr containers allocate in a context, which it does not own. Any request that the
     * context can't serve throws std::bad_alloc. Deallocating does nothing in a Bump or nofree
     * context, so call MemoryContextSetNoFree before making the resource, and not while it is in
     * use.
     */
    class memory_resource final : public std::pmr::memory_resource {
      public:
        explicit memory_resource(MemoryContext context) noexcept
            : context_(context), frees_(can_free(context)),
              is_slab_(MemoryContextGetKind(context) == MCXT_KIND_SLAB) {}
        memory_resource(const memory_resource &) = delete;
        memory_resource &operator=(const memory_resource &) = delete;

        /** The context that it allocates in. */
        MemoryContext context() const noexcept { return context_; }

      private:
        static constexpr int flags = MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM;

        static bool can_free(MemoryContext context) noexcept {
            return !MemoryContextGetNoFree(context) &&
                   MemoryContextGetKind(context) != MCXT_KIND_BUMP;
        }

        /* For requests that may be invalid. The jump ends here, and so crosses no destructor. */
        void *allocate_or_null(std::size_t bytes, std::size_t alignment) noexcept {
            void *volatile chunk = nullptr;
            PG_TRY();
            chunk = MemoryContextAllocAligned(context_, bytes, alignment, flags);
            PG_CATCH();
            PG_END_TRY();
            return chunk;
        }

        void *do_allocate(std::size_t bytes, std::size_t alignment) override {
            void *chunk = nullptr;
            if (is_slab_ || alignment > 16 || !AllocHugeSizeIsValid(bytes))
                chunk = allocate_or_null(bytes, alignment);
            else if (alignment == 16)
                chunk = MemoryContextMalloc(context_, bytes);
            else
                chunk = MemoryContextAllocExtended(context_, bytes, flags);
            if (chunk == nullptr)
                throw std::bad_alloc();
            return chunk;
        }

        void do_deallocate(void *chunk, std::size_t /*bytes*/, std::size_t /*alignment*/) override {
            if (frees_)
                pfree(chunk);
        }

        bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override {
            return this == &other;
        }

        MemoryContext context_;
        bool frees_;
        bool is_slab_;
    };

#ifdef MCXT_PREFIX
}
#endif

} // namespace mcxt

#pragma GCC visibility pop

#endif
