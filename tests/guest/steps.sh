# shellcheck shell=sh
# Defines what the plans have in common, and runs the guest's plan.
status=0

# Runs one step. If it fails, the others still run.
step() {
    printf '\n== %s (at %s s)\n' "$*" "$(cut -d . -f 1 /proc/uptime)"
    "$@" || status=1
}

# Takes a suite's command line, and runs it without the named tests, which need more than the guest has.
run_skipping() {
    suite=$1 skips=
    shift
    for name; do
        echo "SKIPPED $name: it needs a real processor, or something that the guest lacks"
        skips="$skips --skip $name"
    done
    # shellcheck disable=SC2086
    $suite $skips
}

# Runs a suite with no root above it, so that each test runs only as an ordinary user.
as_nobody() {
    su nobody -c 'exec "$0" "$@"' -- "$@"
}

# This kernel's tmpfs has no user xattrs, so a workspace needs a disk. It stays until the power-off.
mount_disk() {
    truncate -s 512M /disk && mke2fs -F /disk >/dev/null && mount -t ext4 -o loop /disk /var/tmp && chmod 1777 /var/tmp
}

. /plan
exit $status
