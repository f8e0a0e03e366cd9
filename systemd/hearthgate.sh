#!/bin/sh
# The `hearthgate` command on a box. It runs as the services' user, so that they can read what it writes.
if [ "$*" = "network apply" ]; then
    exec sudo systemctl start hearthgate-network.service
fi
# Only root can install a version.
if [ "${1:-}" = update ]; then
    exec sudo /opt/hearthgate/venv/bin/hearthgate --state-dir /var/lib/hearthgate "$@"
fi
exec sudo --user=hearthgate HEARTHGATE_STATE_DIR=/var/lib/hearthgate XDG_CACHE_HOME=/var/cache \
    --preserve-env=_HEARTHGATE_COMPLETE,COMP_WORDS,COMP_CWORD \
    /opt/hearthgate/venv/bin/hearthgate "$@"
