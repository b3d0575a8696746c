#include "jit/export/names.hpp"

#include <algorithm>
#include <cctype>
#include <string>

namespace pto::jit {
namespace {

// Each word is between spaces.
constexpr std::string_view kTakenNames =
    " "
    // By the languages and their compilers.
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t "
    "char16_t char32_t class co_await co_return co_yield compl concept const const_cast "
    "consteval constexpr constinit continue decltype default delete do double dynamic_cast "
    "else enum explicit export extern false float for friend goto if inline int linux long "
    "main mutable namespace new noexcept not not_eq nullptr operator or or_eq private "
    "protected public register reinterpret_cast requires restrict return short signed sizeof "
    "static static_assert static_cast std struct switch template this thread_local throw true "
    "try typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void "
    "volatile wchar_t while xor xor_eq "
    // By the headers of the C library that an export includes.
    "a64l abort abs aligned_alloc alloca arc4random arc4random_buf arc4random_uniform "
    "at_quick_exit atexit atof atoi atol atoll bcmp bcopy be16toh be32toh be64toh bsearch "
    "bzero calloc clearenv clearerr ctermid div dprintf drand48 ecvt erand48 exit "
    "explicit_bzero fclose fcvt fd_mask fd_set fdopen feclearexcept fegetenv fegetexceptflag "
    "fegetround feholdexcept feof feraiseexcept ferror fesetenv fesetexceptflag fesetround "
    "fetestexcept feupdateenv fflush ffs ffsl ffsll fgetc fgetpos fgets fileno flockfile "
    "fmemopen fopen fprintf fputc fputs fread free freopen fscanf fseek fseeko fsetpos ftell "
    "ftello ftrylockfile funlockfile fwrite gcvt getc getchar getdelim getenv getline "
    "getloadavg getsubopt getw htobe16 htobe32 htobe64 htole16 htole32 htole64 index "
    "initstate jrand48 l64a labs lcong48 ldiv le16toh le32toh le64toh llabs lldiv lrand48 "
    "malloc mblen mbstowcs mbtowc memccpy memchr memcmp memcpy memmove memset mkdtemp mkstemp "
    "mkstemps mktemp mrand48 nrand48 offsetof on_exit open_memstream pclose perror popen "
    "posix_memalign printf pselect putc putchar putenv puts putw qecvt qfcvt qgcvt qsort "
    "quick_exit rand rand_r random random_r realloc reallocarray realpath remove rename "
    "renameat rewind rindex rpmatch scanf seed48 select setbuf setbuffer setenv setlinebuf "
    "setstate setvbuf snprintf sprintf srand srand48 srandom sscanf stderr stdin stdout "
    "stpcpy stpncpy strcasecmp strcat strchr strcmp strcoll strcpy strcspn strdup strerror "
    "strlen strncasecmp strncat strncmp strncpy strndup strnlen strpbrk strrchr strsep "
    "strsignal strspn strstr strtod strtof strtok strtol strtold strtoll strtoq strtoul "
    "strtoull strtouq strxfrm system tempnam tmpfile tmpnam u_char u_int u_long u_short uint "
    "ulong ungetc unsetenv ushort va_list valloc vdprintf vfprintf vfscanf vprintf vscanf "
    "vsnprintf vsprintf vsscanf wcstombs wctomb BUFSIZ EOF EXIT_FAILURE EXIT_SUCCESS FILE "
    "NULL RAND_MAX SIZE_MAX div_t fenv_t fpos_t intptr_t off_t ptrdiff_t size_t ssize_t "
    "time_t uintptr_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t "
    // By support.h.
    "pto_dtype pto_error pto_status pto_tensor PTO_BAD_ARGUMENT PTO_BF16 PTO_BOOL "
    "PTO_DEVICE_ERROR PTO_EXPORTED_TYPES PTO_FAILED_CHECK PTO_FP16 PTO_FP32 PTO_FP64 PTO_INT8 "
    "PTO_INT32 PTO_INT64 PTO_OK PTO_OUT_OF_MEMORY PTO_UINT8 PTO_FP8_E4M3 PTO_FP8_E5M2 ";

}  // namespace

bool is_identifier(std::string_view name) {
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name,
                             [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

bool is_reserved(std::string_view name) {
  const auto has_capital_after = [&](std::string_view prefix) {
    return name.starts_with(prefix) && name.size() > prefix.size() &&
           std::isupper(static_cast<unsigned char>(name[prefix.size()])) != 0;
  };
  return name.starts_with("__") || has_capital_after("_") ||
         kTakenNames.find(' ' + std::string{name} + ' ') != std::string_view::npos;
}

}  // namespace pto::jit
