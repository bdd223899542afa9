# Lists every file of an image, but for those that the runtime adds. A line starts with its owner
# or its digest. It works with busybox and with GNU's tools.
each() {
    find / \( -path /proc -o -path /sys -o -path /dev -o -path /.dockerenv -o -path /etc/hosts \
        -o -path /etc/hostname -o -path /etc/resolv.conf -o -path /etc/mtab \
        -o -path /etc/apt/apt.conf.d/boundary-single-id \) -prune -o "$@" {} +
}
each -type d -exec stat -c '%u:%g %n %F %a'
each ! -type d -exec stat -c '%u:%g %N %F %a, %s bytes, changed at %Y'
each -type f -exec sha256sum
