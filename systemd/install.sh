#!/usr/bin/env bash
# Installs Hearthgate from this checkout on Debian or Raspberry Pi OS. Running it again upgrades.
set -euo pipefail
umask 022

usage() {
    cat <<END
Usage: sudo $0 [--prepared FOLDER | --uninstall]

  --prepared FOLDER  Download nothing: take Hearthgate and its dependencies from FOLDER/wheels,
                     and the built model from FOLDER/models.
  --uninstall        Remove the program. Settings, activity and the CA stay in /var/lib/hearthgate.
END
}

here=$(dirname "$(realpath "$0")")
venv=/opt/hearthgate/venv
unit_dir=/etc/systemd/system
enabled=(hearthgate-{dns,proxy,admin,network}.service hearthgate-network.path hearthgate-{network,upkeep}.timer)
# Earlier versions installed these units. A timer comes before its service, so that it cannot start it again.
retired=(hearthgate-lists.{timer,service})
declare -A places=(
    [avahi.xml]=/etc/avahi/services/hearthgate.service
    [coral.rules]=/etc/udev/rules.d/70-hearthgate-coral.rules
    [hearthgate.sh]=/usr/local/bin/hearthgate
    [resolved.conf]=/etc/systemd/resolved.conf.d/hearthgate.conf
    [sysusers.conf]=/etc/sysusers.d/hearthgate.conf
    [tmpfiles.conf]=/etc/tmpfiles.d/hearthgate.conf
)
for unit in "$here"/units/*.* "$here"/units/*.d/*; do
    [ -d "$unit" ] || places[${unit#"$here"/}]=$unit_dir/${unit#"$here"/units/}
done

# This is false while an image is being built.
is_booted() { [ -d /run/systemd/system ]; }

install_packages() {
    mapfile -t packages <"$here/packages.txt"
    if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>&1 | sort -u)" != installed ]; then
        apt-get update
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${packages[@]}"
    fi
}

install_program() {
    local pip=("$venv/bin/pip" install --quiet --disable-pip-version-check --no-cache-dir) source=$here/..
    if [ -n "$prepared" ]; then
        pip+=(--no-index --find-links "$prepared/wheels")
        source=hearthgate
    fi
    [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
    # The program is always reinstalled, since its code can change while its version stays the same.
    "${pip[@]}" --force-reinstall --no-deps "$source"
    "${pip[@]}" --constraint "$here/../constraints.txt" "$source"
}

remove_retired_units() {
    for unit in "${retired[@]}"; do
        [ -e "$unit_dir/$unit" ] || continue
        systemctl --quiet disable "$unit"
        if is_booted; then
            systemctl stop "$unit"
            # A unit that has failed stays listed after its file has gone. This fails for one that is not loaded.
            systemctl reset-failed "$unit" 2>/dev/null || true
        fi
        rm "$unit_dir/$unit"
    done
}

install_files() {
    for name in "${!places[@]}"; do
        install -D --compare --mode="$([[ $name = *.sh ]] && echo 755 || echo 644)" "$here/$name" "${places[$name]}"
    done
    systemd-sysusers "${places[sysusers.conf]}"
    systemd-tmpfiles --create "${places[tmpfiles.conf]}"
    systemctl --quiet enable "${enabled[@]}"
}

install_model() {
    if [ -n "$prepared" ]; then
        cp -r "$prepared/models" /var/cache/hearthgate/
        chown -R hearthgate: /var/cache/hearthgate
    else
        (cd / && "${places[hearthgate.sh]}" model show)
    fi
}

start() {
    systemctl daemon-reload
    udevadm control --reload
    udevadm trigger --subsystem-match=usb --subsystem-match=apex
    if systemctl --quiet is-active systemd-resolved.service; then
        systemctl restart systemd-resolved.service
    fi
    systemctl restart "${enabled[@]}"
    echo "Hearthgate is running at http://$(hostname).local/. \`hearthgate setup-code\` prints the set-up code."
}

uninstall() {
    remove_retired_units
    if [ -e "$unit_dir/hearthgate-network.service" ]; then
        systemctl --quiet disable "${enabled[@]}"
    fi
    if is_booted; then
        systemctl stop 'hearthgate-*.path' 'hearthgate-*.socket' 'hearthgate-*.timer'
        systemctl stop 'hearthgate-*.service'
        if [ -s /run/hearthgate-network/address ]; then
            # The address goes before the firewall, or the family's devices would be forwarded unfiltered.
            xargs ip address delete </run/hearthgate-network/address || true
        fi
        nft --file - <<<'table inet hearthgate; delete table inet hearthgate'
    fi
    rm -rf "${places[@]}" /opt/hearthgate /var/cache/hearthgate /run/hearthgate-network
    if is_booted; then
        systemctl daemon-reload
    fi
    echo "Hearthgate is removed. Its data stays in /var/lib/hearthgate."
}

prepared=
case "$#:${1:-}" in
0: | 1:--uninstall) ;;
2:--prepared) prepared=$(realpath -e "$2") ;;
1:-h | 1:--help) usage && exit ;;
*) usage >&2 && exit 2 ;;
esac
if [ "$EUID" != 0 ]; then
    echo "Run this with sudo." >&2
    exit 1
fi

if [ "${1:-}" = --uninstall ]; then
    uninstall
    exit
fi
install_packages
[ -n "$prepared" ] || "$here/install-coral.sh"
install_program
remove_retired_units
install_files
install_model
if is_booted; then
    start
fi
