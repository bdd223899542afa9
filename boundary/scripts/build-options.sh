# shellcheck shell=bash
# Reads the options that boundary/scripts/release and tests/guest/run share, and shifts them away.
#
#   --arch ARCH    build for x86_64 or aarch64; the default is this machine's
#   --debug        build the program without optimisation, which takes a fraction of the time
#
# It sets `arch`, and two lists of Cargo's arguments: `for_arch` and `with_profile`. It also defines `fail` and `built_by`.

fail() {
    echo "$0: $*" >&2
    exit 1
}

# Prints the name and the path of each program that a Cargo command builds for `arch`.
built_by() {
    cargo "$@" "${for_arch[@]}" --quiet --locked --message-format=json-render-diagnostics |
        jq --raw-output 'select(.executable) | "\(.target.name) \(.executable)"'
}

arch=$(uname -m)
for_arch=()
with_profile=(--profile release)

while [[ ${1:-} == --* ]]; do
    case $1 in
    --arch)
        [[ ${2:-} =~ ^(x86_64|aarch64)$ ]] || fail "--arch takes x86_64 or aarch64"
        arch=$2
        shift
        ;;
    --debug) with_profile=(--profile dev) ;;
    *) fail "$1 is not an option; the options are --arch ARCH and --debug" ;;
    esac
    shift
done

if [[ $arch != "$(uname -m)" ]]; then
    triple=$arch-unknown-linux-gnu
    [[ -d $(rustc --print target-libdir --target "$triple") ]] ||
        fail "Rust has no standard library for $arch; run \`rustup target add $triple\`"
    # This is not in .cargo/config.toml, where it would also apply to a native build.
    linker_variable=CARGO_TARGET_${arch^^}_UNKNOWN_LINUX_GNU_LINKER
    export "$linker_variable=${!linker_variable:-$arch-linux-gnu-gcc}"
    command -v "${!linker_variable}" >/dev/null ||
        fail "${!linker_variable} is missing; install Debian's crossbuild-essential-arm64 or -amd64, or set $linker_variable"
    # No debugger here runs the result, and writing its debugging information takes time.
    for_arch=(--target "$triple" --config 'profile.dev.debug=false')
fi
