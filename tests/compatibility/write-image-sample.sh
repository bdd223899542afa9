#!/bin/sh
# Prints an image store in the present format, with a workspace that uses its image, as a tar
# archive. Run it as root, and store the result whenever either format gets a new version.
#
#   tests/compatibility/write-image-sample.sh PROGRAM >tests/compatibility/image-1.tar
set -eu
boundary=$(realpath "$1")
exec unshare --mount sh -euc '
    boundary=/proc/self/fd/3
    mount -t tmpfs -o mode=755 sample /srv
    export HOME=/srv/home
    mkdir -p $HOME /srv/archive && cd /srv/archive
    mkdir -p lower/data/emptied upper/data/emptied
    for name in kept edited deleted emptied/old; do echo lower >lower/data/$name; done
    ln -s usr/bin lower/bin; ln -s usr/lib lower/lib; ln -s usr/lib64 lower/lib64
    touch upper/data/.wh.deleted upper/data/emptied/.wh..wh..opq
    echo upper >upper/data/emptied/new
    digest() { tar -c -C $1 . | tee $1.tar | sha256sum | sed "s/^/sha256:/; s/ .*//"; }
    settings="{\"Env\": [\"SAMPLE=yes\"], \"WorkingDir\": \"/data\"}"
    layers="[\"$(digest lower)\", \"$(digest upper)\"]"
    echo "{\"config\": $settings, \"rootfs\": {\"type\": \"layers\", \"diff_ids\": $layers}}" >config.json
    echo "[{\"Config\": \"config.json\", \"Layers\": [\"lower.tar\", \"upper.tar\"]}]" >manifest.json
    tar -c *.json *.tar | $boundary image import - --name sample >&2
    $boundary run --image sample --workspace sample --mount /usr:/usr:ro -- sh -c "echo ours >>edited" >&2
    rm -r $HOME/.local/state/boundary/workspaces/*/scratch
    tar --create --xattrs --xattrs-include="user.overlay.*" --sort=name --numeric-owner --directory /srv home
' 3<"$boundary"
