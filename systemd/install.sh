#!/usr/bin/env bash
# Installs Hearthgate from this checkout on Debian or Raspberry Pi OS. Running it again upgrades.
# The updater does the work: see appliance/hearthgate/updates.
set -euo pipefail
umask 022

usage() {
    cat <<END
Usage: sudo $0 [--prepared FOLDER] [--repository ADDRESS]
       sudo $0 --uninstall

  --prepared FOLDER     Download nothing: take Hearthgate and its dependencies from FOLDER/wheels,
                        and the built model from FOLDER/models.
  --repository ADDRESS  Where updates come from. At first it is this checkout's origin.
  --uninstall           Remove the program. Settings, activity and the CA stay in /var/lib/hearthgate.
END
}

checkout=$(dirname "$(dirname "$(realpath "$0")")")

# This is false while an image is being built.
is_booted() { [ -d /run/systemd/system ]; }

updater() {
    PYTHONPATH=$checkout/appliance:$checkout/models /usr/bin/python3 -BP -m hearthgate.updates "$@"
}

uninstall() {
    updater uninstall "$checkout"
    if is_booted; then
        if [ -s /run/hearthgate-network/address ]; then
            # The address goes before the firewall, or the family's devices would be forwarded unfiltered.
            xargs ip address delete </run/hearthgate-network/address || true
        fi
        ip link delete hearthgate0 2>/dev/null || true
        nft --file - <<<'table inet hearthgate; delete table inet hearthgate'
    fi
    rm -rf /opt/hearthgate /etc/hearthgate /var/cache/hearthgate /run/hearthgate-{network,update}
    if is_booted; then
        systemctl daemon-reload
    fi
    echo "Hearthgate is removed. Its data stays in /var/lib/hearthgate."
}

prepared='' repository='' is_uninstall=''
while [ $# -gt 0 ]; do
    case "$1:${2:+given}" in
    --prepared:given)
        prepared=$(realpath -e "$2")
        shift
        ;;
    --repository:given) repository=$2 && shift ;;
    --uninstall:) is_uninstall=yes ;;
    -h:* | --help:*) usage && exit ;;
    *) usage >&2 && exit 2 ;;
    esac
    shift
done
if [ "$EUID" != 0 ]; then
    echo "Run this with sudo." >&2
    exit 1
fi

if [ -n "$is_uninstall" ]; then
    uninstall
    exit
fi
"$checkout/systemd/install-packages.sh" ${prepared:+--without-coral}
updater install "$checkout" --prepared="$prepared" --repository="$repository"
if is_booted; then
    echo "Hearthgate is running at http://$(hostname).local/. \`hearthgate setup-code\` prints the set-up code."
fi
