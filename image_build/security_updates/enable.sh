#!/usr/bin/env bash
# Has a box take Debian's security updates by itself. It runs as root, in the image or on a box made from one.
set -euo pipefail
here=$(dirname "$(realpath "$0")")

if ! grep -qrsE '^[^#]*[a-z]-security' /etc/apt/sources.list /etc/apt/sources.list.d; then
    echo "apt has no source of security updates. DEBIAN_MIRROR must have a line for trixie-security." >&2
    exit 1
fi
if [ ! -x /usr/bin/unattended-upgrade ]; then
    apt-get update
    apt-get install -y --no-install-recommends unattended-upgrades
fi
# The Pi 5's kernel comes from Raspberry Pi's archive, whose key apt trusts only where a source names it.
for keyring in /usr/share/keyrings/raspberrypi-archive-keyring.{pgp,gpg}; do
    if [ -e "$keyring" ]; then
        # bootstrap.sh gives that archive the last line.
        sed -i -E "\$s|^deb ([^[ ]+ trixie main)\$|deb [signed-by=$keyring] \1|" /etc/apt/sources.list
    fi
done

cp -r --no-preserve=mode "$here/overlay/." /
timers=(apt-daily.timer apt-daily-upgrade.timer restart-after-updates.timer)
systemctl --quiet unmask "${timers[@]}"
systemctl --quiet enable "${timers[@]}" finish-dpkg.service
if [ -d /run/systemd/system ]; then
    systemctl start "${timers[@]}"
fi
