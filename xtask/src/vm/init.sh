#!/bin/sh
# The guest's first process, and then its service. `image.rs` fills in the steps.
set -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/busybox CORRELATOR_BIN=/opt/tests/correlator
trap 'busybox reboot -f' EXIT

# Does what the packages' scripts would have, and hands over to systemd.
boot() {
    mkdir -p /busybox /var/lib/dpkg/info /var/lib/dpkg/updates /var/log /var/tmp
    /bin/busybox --install -s /busybox
    chmod 1777 /tmp /var/tmp
    ln -s /run /var/run
    touch /etc/machine-id /var/lib/dpkg/status
    cp /usr/share/base-passwd/passwd.master /etc/passwd
    cp /usr/share/base-passwd/group.master /etc/group
    echo '127.0.0.1 localhost' > /etc/hosts
    ldconfig
    cd /etc/systemd/system
    # It would empty /tmp, where the checkout may be.
    ln -s /dev/null systemd-tmpfiles-setup.service
    printf '%s\n' '[Service]' 'ExecStart=/init' 'StandardOutput=file:/dev/console' > tests.service
    exec /lib/systemd/systemd --unit=tests.service --show-status=no
}

show_probes() {
    if ! CORRELATOR_LOG=correlator=debug "$CORRELATOR_BIN" doctor 2> /tmp/load.log; then
        tail -n 60 /tmp/load.log
        exit
    fi
    grep -o '[a-z_]*: [^:]* instructions verified\|UprobeSupport.*' /tmp/load.log | sort -u
}

run() {
    program=$1
    shift
    "/opt/tests/$program" --ignored --color never "$@" || failed=yes
}

[ $$ != 1 ] || boot
echo "guest: Linux $(uname -r) on $(uname -m)"
# The guest's steps.
[ "$failed" ] || echo "guest: passed"
