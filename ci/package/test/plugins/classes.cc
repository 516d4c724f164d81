// Uses each class of mcxt.hpp, so that their inline functions are emitted.
#include <mcxt/mcxt.hpp>

void *use_classes() {
    mcxt::scoped_exceptions exceptions;
    mcxt::unique_context context = mcxt::make_context(nullptr, "classes");
    mcxt::scoped_switch guard(context.get());
    return mcxt::memory_resource(context.get()).allocate(1);
}
