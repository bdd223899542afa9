#!/bin/sh
# Prints a workspace in the present format, with the host's folder that it belongs to, as a tar
# archive. Run it as root, and store the result whenever the format gets a new version.
#
#   tests/compatibility/write-workspace-sample.sh PROGRAM >tests/compatibility/workspace-1.tar
set -eu
boundary=$(realpath "$1")
exec unshare --mount sh -euc '
    boundary=/proc/self/fd/3
    mount -t tmpfs -o mode=755 sample /srv
    export HOME=/srv/home
    mkdir -p $HOME/project/replaced $HOME/.cargo && cd $HOME/project
    for name in edited deleted touched contested replaced/old; do echo host >$name; done
    # Without this, the account of root would add its own toolchains.
    mount -t tmpfs empty ~root
    run() { $boundary run --workspace sample -- sh -ec "$1"; }
    run "echo early >edited; rm -r deleted replaced; mkdir replaced; echo early | tee replaced/new ~/note /tmp/t ~/.cargo/c" >&2
    $boundary workspace snapshot sample early
    $boundary workspace fork sample@early forked
    run "echo late >>edited; touch touched; echo ours >contested; ln -s edited link"
    rm -r $HOME/.local/state/boundary/workspaces/*/scratch
    tar --create --xattrs --xattrs-include="user.overlay.*" --sort=name --numeric-owner --directory /srv home
' 3<"$boundary"
