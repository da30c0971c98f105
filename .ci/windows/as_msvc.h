/* Comes before a program that Clang compiles with MinGW's headers, since no registry here has Microsoft's. With AS_MSVC,
 * Tenure's headers then take the compiler for MSVC itself. */

#include <_mingw.h>
#undef __attribute__
#undef __forceinline
#ifdef _MSC_VER /* They are used where only GCC's spelling may stand. */
#undef __MINGW_ATTRIB_NORETURN
#undef __MINGW_ATTRIB_DEPRECATED
#define __MINGW_ATTRIB_NORETURN
#define __MINGW_ATTRIB_DEPRECATED
#endif

#ifdef AS_MSVC
#ifdef _MSC_VER
#define _INC_SETJMP /* Its _setjmp is not Microsoft's. */
typedef void *jmp_buf[32];
#endif
#include <intrin.h>
#undef _ReadWriteBarrier /* Clang has both built in, as MSVC does. */
#undef _mm_prefetch
#ifdef __cplusplus
extern "C" void _ReadWriteBarrier(void);
#endif
#include <stdio.h>
#include <stdlib.h>
#ifdef __cplusplus
#include <atomic>
#include <cstdio>
#include <mutex>
#include <string>
#include <vector>
#define __INTRIN_H /* Clang's own, which would now clash with MinGW's. */
#define _MSC_VER 1930
#endif
#undef __clang__
#endif
