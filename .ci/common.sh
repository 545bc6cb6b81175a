# What these scripts share. Source it from the checkout's root.

step() {
    printf '\n==> [%3ds] %s\n' "$SECONDS" "$*"
    "$@"
}

fail() {
    echo "error: $*" >&2
    exit 1
}

# pack DIRECTORY NAME...: a tar archive that depends only on the files and the commit.
pack() {
    tar --create --directory "$1" --sort=name --owner=0 --group=0 --numeric-owner \
        --mtime="@${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}" "${@:2}"
}

# Sets DOWNSHIFT_LAB to a built downshift-lab, unless it names one.
use_lab() {
    if [ -z "${DOWNSHIFT_LAB:-}" ]; then
        cargo build --quiet --locked --workspace --bin downshift-lab
        DOWNSHIFT_LAB=${CARGO_TARGET_DIR:-target}/debug/downshift-lab
    fi
    DOWNSHIFT_LAB=$(realpath "$DOWNSHIFT_LAB")
    export DOWNSHIFT_LAB
}

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
name=downshift-$version-linux-$architecture
