#!/usr/bin/env bash
# Usage: configure.sh BOARD PREPARED
# Runs inside the image: installs Hearthgate as on any Debian, then makes the system a box.
set -euo pipefail
board=$1 prepared=$2
here=$(dirname "$(realpath "$0")")

"$here/../systemd/install.sh" --prepared "$prepared"
if [ -d "$prepared/coral" ]; then
    dpkg --install "$prepared/coral/libedgetpu.deb"
    cp -r "$prepared/coral/state/models" /var/lib/hearthgate/
    chown -R hearthgate: /var/lib/hearthgate
fi

cp -r --no-preserve=mode "$here/overlay/." "$here/boards/$board/overlay/." /
# The overlay keeps dpkg from putting these back.
find /usr/bin -name 'qemu-*' ! -name qemu-x86_64 -delete
chmod 440 /etc/sudoers.d/parent
useradd --create-home --shell /bin/bash --groups systemd-journal parent
systemctl --quiet enable systemd-networkd.service grow-root.service hearthgate-first-boot.service
# nftables.service would flush our table, and the rest would wear the card or compete for the radio.
systemctl --quiet mask nftables.service hostapd.service wpa_supplicant.service sshd-keygen.service \
    systemd-networkd-wait-online.service dpkg-db-backup.timer
"$here/security_updates/enable.sh"
ln -sf ../run/systemd/resolve/resolv.conf /etc/resolv.conf

if [ "$board" = pi4 ]; then
    DEB_MAINT_PARAMS=configure /etc/kernel/postinst.d/z50-raspi-firmware
fi

# Nothing that tells one box from another may be in the image.
rm -rf /etc/ssh/ssh_host_* /var/lib/dbus/machine-id /var/lib/systemd/random-seed /var/log/journal
: >/etc/machine-id
find /var/log -type f -delete
