#!/usr/bin/env bash
# Installs the Coral's runtime, libedgetpu, unless the system has one. The box works without it, so a
# failure is reported and the status is still 0. The admin site tells the parent too, once a Coral is seen.
set -uo pipefail
here=$(dirname "$(realpath "$0")")

give_up() {
    echo "The Coral's runtime, libedgetpu, is not installed, because $1." >&2
    echo "Pictures are scanned on the CPU, and a Coral will not be used. $2" >&2
    exit 0
}

if [[ $(ldconfig --print-cache) = *libedgetpu.so.1* ]]; then
    exit 0
fi
# shellcheck source=/dev/null
suite=$(. /etc/os-release && echo "${VERSION_CODENAME:-}")
case "$suite:$(dpkg --print-architecture)" in
bookworm:arm64 | trixie:arm64) ;;
*) give_up "it is pinned only for bookworm and trixie on arm64" "docs/coral.md says which build to install." ;;
esac

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
# apt reads the package as a user of its own.
chmod 755 "$folder"
again="To try again, run the install script again."
bash "$here/fetch-libedgetpu.sh" "$suite" "$folder" || give_up "it could not be downloaded" "$again"
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$folder/libedgetpu.deb" ||
    give_up "apt could not install it" "$again"
