#!/usr/bin/env bash
# Usage: fetch-libedgetpu.sh bookworm|trixie FOLDER
# Downloads the Coral's runtime for arm64 as FOLDER/libedgetpu.deb. Google's own build crashes current LiteRT.
set -euo pipefail
suite=$1 package=$2/libedgetpu.deb
declare -A sha256=(
    [bookworm]=46ab47310d6de120bda4678febe5eb6143f5c7d7dd17c0d017ae5f6cd67dfec5
    [trixie]=df9e9b16c802f4e4ad6fd8d9d0866d25eff8ddef989813f398794546d267bd11
)
expected=${sha256[$suite]:?libedgetpu is pinned for bookworm and trixie only}
release=https://github.com/feranick/libedgetpu/releases/download/16.0TF2.19.1-1

curl --fail --silent --show-error --location --connect-timeout 20 --max-time 300 --output "$package.partial" \
    "$release/libedgetpu1-std_16.0tf2.19.1-1.${suite}_arm64.deb"
sha256sum --check --quiet <<<"$expected  $package.partial"
mv "$package.partial" "$package"
