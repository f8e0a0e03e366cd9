#!/usr/bin/env bash
# Builds dist/hearthgate-BOARD.img.xz. See docs/box.md.
set -euo pipefail
umask 022

usage() {
    echo "Usage: sudo $0 [--board pi4|pi5] [--without-coral] [--with-sources]" >&2
    exit 2
}

fail() {
    echo "$*" >&2
    exit 1
}

step() { echo "[$((SECONDS / 60)) min $((SECONDS % 60)) s] $*"; }

fingerprint() { cat "$@" | sha256sum | cut -c1-12; }

# Usage: cached FOLDER COMMAND...  The command is given the folder to fill, unless an earlier build did.
cached() {
    local folder=$1
    if [ ! -d "$folder" ]; then
        rm -rf --one-file-system "$folder.partial"
        "${@:2}" "$folder.partial"
        mv "$folder.partial" "$folder"
    fi
}

# Usage: inside ROOT COMMAND...  The mounts end with the command, and it has no network.
inside() {
    # shellcheck disable=SC2016
    unshare --mount --net --pid --fork sh -ec '
        mount -t proc proc "$1/proc"
        mount -t tmpfs tmpfs "$1/run"
        mount -t tmpfs tmpfs "$1/tmp"
        mkdir "$1/run/source" "$1/run/prepared"
        mount --bind -o ro "$2" "$1/run/source"
        mount --bind -o ro "$3" "$1/run/prepared"
        root=$1 && shift 3
        exec env -i PATH=/usr/sbin:/usr/bin QEMU_CPU="$QEMU_CPU" chroot "$root" "$@"
    ' sh "$1" "$PWD" "$prepared" "${@:2}"
}

fetch_wheels() {
    local platforms=(--platform=manylinux2014_aarch64 --platform=manylinux_2_{17..41}_aarch64)
    "$bin/pip" download --quiet --dest "$1" --constraint constraints.txt --only-binary=:all: \
        --python-version 3.13 "${platforms[@]}" "$prepared"/wheels/hearthgate-*.whl
    rm "$1"/hearthgate-*.whl
}

# Compiling these under emulation takes minutes, so the install script is left only Hearthgate to add.
add_dependencies() {
    cp -a "$base" "$1"
    inside "$1" sh -ec 'python3 -m venv /opt/hearthgate/venv
        /opt/hearthgate/venv/bin/pip install --quiet --no-cache-dir --no-index --find-links /run/prepared/wheels \
            --constraint /run/source/constraints.txt hearthgate'
}

board=pi4 coral=yes sources=
while [ $# -gt 0 ]; do
    case "$1:${2:-}" in
    --board:pi4 | --board:pi5) board=$2 && shift ;;
    --without-coral:*) coral= ;;
    --with-sources:*) sources=yes ;;
    *) usage ;;
    esac
    shift
done

cd "$(dirname "$(realpath "$0")")/.."
[ "$EUID" = 0 ] || fail "Building the image needs root."
for program in arch-test genimage mcopy mkdosfs mmdebstrap xz; do
    command -v "$program" >/dev/null || fail "$program is not installed. docs/box.md lists the packages."
done
arch-test arm64 >/dev/null || fail "This machine cannot run arm64 programs. Install qemu-user-static."
# The default CPU has pointer authentication, which is very slow to emulate.
export QEMU_CPU=cortex-a72

bin=$(realpath "${VENV:-.venv}")/bin
cache=$(realpath -m "${IMAGE_CACHE:-/var/cache/hearthgate-image}")
mkdir -p "$cache" dist
work=$(mktemp -d "$cache/work.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
prepared=$work/prepared

step "The model"
mkdir -p "$prepared/models"
cp -r "$("$bin/hearthgate" model build)" "$prepared/models/"
# A box can do without the second network, but an image must not be made without it.
ls "$prepared"/models/*/second.tflite >/dev/null
if [ -n "$coral" ]; then
    step "libedgetpu and the compiled model"
    mkdir "$prepared/coral"
    systemd/fetch-libedgetpu.sh trixie "$prepared/coral" &&
        "$bin/hearthgate" --state-dir "$prepared/coral/state" model compile ||
        fail "The Coral's parts could not be had. --without-coral builds an image that scans on the CPU."
fi

step "Python packages"
"$bin/pip" wheel --quiet --no-deps --wheel-dir "$prepared/wheels" .
wheels=$cache/wheels-$(fingerprint constraints.txt <(sed -n '/^dependencies/,/^]/p' pyproject.toml))
cached "$wheels" fetch_wheels
cp "$wheels"/* "$prepared/wheels/"

step "Debian"
base=$cache/$board-$(fingerprint image_build/bootstrap.sh {systemd,image_build,image_build/boards/"$board"}/packages.txt)
cached "$base" image_build/bootstrap.sh "$board"

step "Hearthgate's dependencies"
cached "$base-${wheels##*/}" add_dependencies

step "Hearthgate"
cp -a "$base-${wheels##*/}" "$work/root"
inside "$work/root" /run/source/image_build/configure.sh "$board" /run/prepared

step "Notices"
"$bin/python" -m image_build.notices "$work/root" >"$work/notices.txt"
install -D --mode=644 "$work/notices.txt" "$work/root/usr/share/doc/hearthgate/notices.txt"
cp "$work/notices.txt" "dist/hearthgate-$board-notices.txt"
if [ -n "$sources" ]; then
    step "Debian's source"
    "$bin/python" -m image_build.sources "$work/root" "dist/hearthgate-$board-sources"
fi

step "The card"
genimage --loglevel 0 --config image_build/genimage.cfg --rootpath "$work/root" --tmppath "$work/tmp" \
    --inputpath "$work" --outputpath "$work/out"

step "Compressing"
image=hearthgate-$board.img.xz
xz --threads=0 "-${XZ_LEVEL:-6}" --stdout "$work/out/card.img" >"dist/$image.partial"
mv "dist/$image.partial" "dist/$image"
(cd dist && sha256sum "$image" >"$image.sha256")
step "Built dist/$image, $(du -h "dist/$image" | cut -f1)"
