#!/usr/bin/env bash
# Usage: install-packages.sh [--missing | --offline | --without-coral]
# Installs the Debian packages that this version needs, and the Coral's runtime. --missing only lists them.
# The version before this one runs this script in an update, so its options must keep their meanings.
set -euo pipefail
here=$(dirname "$(realpath "$0")")

missing=()
while read -r package; do
    status=$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null || true)
    [ "$status" = installed ] || missing+=("$package")
done <"$here/packages.txt"

if [ "${1:-}" = --missing ]; then
    echo "${missing[*]}"
    exit
fi
if [ ${#missing[@]} != 0 ]; then
    if [ "${1:-}" = --offline ]; then
        echo "Nothing may be downloaded, so install these first: ${missing[*]}" >&2
        exit 1
    fi
    export DEBIAN_FRONTEND=noninteractive
    # apt refuses to work after a power cut in dpkg. This fails while another apt runs, for which apt waits.
    dpkg --configure --pending || true
    apt-get update
    apt-get -o DPkg::Lock::Timeout=900 install -y --no-install-recommends "${missing[@]}"
fi
if [ $# = 0 ]; then
    bash "$here/install-coral.sh"
fi
