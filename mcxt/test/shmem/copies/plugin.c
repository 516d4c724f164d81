#include "copy.h"

const Copy plugin_copy = THIS_COPY;
