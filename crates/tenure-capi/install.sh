#!/usr/bin/env bash
# Builds libtenure, and installs its headers, its libraries, its pkg-config file and its CMake package under PREFIX.
# DESTDIR stages the files elsewhere, for packaging. PROFILE=dev builds quickly, with the library's assertions on.
set -euo pipefail
if [[ $# != 1 || -z $1 || $1 == -* ]]; then
  echo "usage: $0 PREFIX" >&2
  exit 2
fi
[[ $1 == /* ]] && prefix=$1 || prefix=$PWD/$1
root=${DESTDIR:-}$prefix
[[ $root == /* ]] || root=$PWD/$root
cd "$(dirname "$0")"

# The shared library's name changes with the contract, so a program never loads one whose inline paths differ.
abi=$(sed -n 's/.*TENURE_CONTRACT_VERSION = \([0-9]*\),/\1/p' include/tenure.h)
case $(uname -s) in
  Darwin) suffix=dylib shared=libtenure.$abi.dylib name=-Wl,-install_name,@rpath/$shared ;;
  *) suffix=so shared=libtenure.so.$abi name=-Wl,-soname,$shared ;;
esac

build=$(cargo rustc --locked --profile "${PROFILE:-release}" --crate-type staticlib,cdylib --message-format json \
  -- -C "link-arg=$name" --print native-static-libs) || {
  echo "$0: the build failed; \`cargo build -p tenure-capi\` shows why" >&2
  exit 1
}
static=$(sed -n 's/.*"\([^"]*libtenure_capi\.a\)".*/\1/p' <<<"$build")
system_libraries=$(sed -n 's/.*"message":"native-static-libs: \([^"]*\)".*/\1/p' <<<"$build")
# The compiler adds the unwinder by itself, and that name for it exists only as a shared library.
system_libraries=${system_libraries//-lgcc_s /}
version=$(cargo pkgid | sed 's/.*[#@]//')
# The library says what it was built for: only a 32-bit ELF file has 1 as its fifth byte.
(($(od -An -tu1 -j4 -N1 "${static%.a}.$suffix") == 1)) && pointer_bytes=4 || pointer_bytes=8

install -d "$root/include" "$root/lib/pkgconfig" "$root/lib/cmake/tenure"
install -m 644 include/tenure.h include/tenure.hpp "$root/include"
install -m 644 "$static" "$root/lib/libtenure.a"
install -m 755 "${static%.a}.$suffix" "$root/lib/$shared"
ln -sf "$shared" "$root/lib/libtenure.$suffix"
cat >"$root/lib/pkgconfig/tenure.pc" <<EOF
prefix=$prefix
includedir=\${prefix}/include
libdir=\${prefix}/lib

Name: tenure
Description: A precise, moving, generational garbage collector
Version: $version
Cflags: -I"\${includedir}"
Libs: -L"\${libdir}" -ltenure
Libs.private: $system_libraries
EOF
for file in tenure-config.cmake tenure-config-version.cmake; do
  sed -e "s|@VERSION@|$version|" -e "s|@SHARED@|$shared|" -e "s|@SONAME@|${name##*,}|" \
    -e "s|@SYSTEM_LIBRARIES@|$system_libraries|" -e "s|@POINTER_BYTES@|$pointer_bytes|" \
    "cmake/$file.in" >"$root/lib/cmake/tenure/$file"
done
echo "Installed Tenure $version in $root"
