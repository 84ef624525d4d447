#!/usr/bin/env bash
# Packs this machine's copies of our dependencies, other than torch, for scripts/test_gpu.sh on a machine that is
# offline and whose glibc is no older. Run it after `make test`. Usage: bundle.sh FILE.tar.xz
set -euo pipefail
archive=$(realpath -m "$1")
cd "$(dirname "$0")/.."
if [[ -e $archive ]]; then
  echo "error: $archive exists; remove it, or give another name" >&2
  exit 1
fi
bundle=$(mktemp -d)
trap 'rm -rf "$bundle"' EXIT
system=/usr/lib/$(g++ -dumpmachine)
mkdir -p "$bundle"/{include/boost,lib,data,python/timm/data}

cp -rL /usr/include/{archive*.h,CLI,gtest,hwy,nlohmann,openssl,toml++,vips,zconf.h,zlib.h,glib-2.0/*} \
  "/usr/include/${system##*/}"/{curl,openssl} "$system"/glib-2.0/include/* "$bundle/include"
cmake --build build -- -t deps | grep -o '/usr/include/boost/[^/]*' | sort -u | xargs cp -rL -t "$bundle/include/boost"

# The compiler's own libraries, and glibc, are the other machine's.
ldd build/bin/unit_tests build/bin/unseen | awk '$3 ~ "^(/usr)?/lib/" {print $3}' | sort -u |
  grep -Ev '/lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s|gomp)\.so' | xargs cp -L -t "$bundle/lib"
cp "$system"/libgtest{,_main}.a "$bundle/lib"

cp -r .venv/lib/python3*/site-packages/timm/data/_info "$bundle/python/timm/data"
touch "$bundle/python/timm/__init__.py"
cp -r .venv/lib/python3*/site-packages/nanobind "$bundle/python"
cp /usr/share/datasets/fashion-mnist/t10k-* "$bundle/data"

mkdir -p "$(dirname "$archive")"
tar -C "$bundle" -cJf "$archive.part" .
mv "$archive.part" "$archive"
du -h "$archive"
