#!/usr/bin/env bash
# Usage: bootstrap.sh BOARD FOLDER
# Debian for arm64 with the board's kernel, and nothing of Hearthgate's. This is the slow stage.
set -euo pipefail
board=$1 root=$2
here=$(dirname "$(realpath "$0")")

sources=(${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"})
keyrings=(--keyring=/usr/share/keyrings/debian-archive-keyring.gpg)
if [ "$board" = pi5 ]; then
    sources=("${DEBIAN_MIRROR:?The Pi 5 image needs the address of a Debian mirror}")
    sources+=("deb ${RASPBERRY_PI_MIRROR:?The Pi 5 image needs the address of the Raspberry Pi archive} trixie main")
    keyrings+=(--keyring="${RASPBERRY_PI_KEYRING:?The Pi 5 image needs the file of the key of that archive}")
fi

mmdebstrap --mode=root --variant=apt --architectures=arm64 --components=main,non-free-firmware \
    --include="$(cat "$here"/{../systemd,.,boards/"$board"}/packages.txt | paste -sd,)" \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*/LC_MESSAGES/*' \
    --setup-hook='mkdir -p "$1/boot/firmware"' \
    "${keyrings[@]}" trixie "$root" "${sources[@]}"
