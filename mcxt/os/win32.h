/* On Windows, its API with as few macros as possible: mcxt.c has them in every file. */
#ifndef MCXT_OS_WIN32_H
#define MCXT_OS_WIN32_H

#include "mcxt/os/platform.h"

#if MCXT_OS_WINDOWS
#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#ifndef NOGDI
#define NOGDI
#endif
#include <windows.h>
/* These ordinary words are defined away, for the sake of 16-bit programs. */
#undef near
#undef far
#undef NEAR
#undef FAR
#define NEAR
#define FAR
#endif

#endif
