# The guest's first process. `image.rs` puts the interpreter line and the variables above this.
set -e
export PATH="$PATH:/busybox" CORRELATOR_BIN=/usr/bin/correlator PYTHONDONTWRITEBYTECODE=1
trap 'reboot -f' EXIT

run_tests() {
    echo "guest: Linux $(uname -r)"
    if ! CORRELATOR_LOG=correlator=debug correlator doctor 2> /tmp/load.log; then
        tail -n 60 /tmp/load.log
        exit
    fi
    grep -o '[a-z_]*: [^:]* instructions verified' /tmp/load.log | sort -u
    "$GUEST_TESTS" --ignored --color never || failed=yes
    "$LIVE_TESTS" --ignored --color never $FILTERS || failed=yes
    [ "$failed" ] || echo "guest: passed"
}

# Hands over to systemd, which starts this script again as its only service.
boot() {
    "$BUSYBOX" mkdir -p /busybox /proc /sys /dev /run /tmp /var/tmp /var/log /etc/systemd/system
    "$BUSYBOX" --install -s /busybox
    chmod 1777 /tmp /var/tmp
    ln -s /run /var/run
    echo 'root:x:0:0::/:/bin/sh' > /etc/passwd
    echo '127.0.0.1 localhost' > /etc/hosts
    cd /etc/systemd/system
    for target in sysinit basic; do
        echo '[Unit]' > $target.target
    done
    printf '%s\n' '[Service]' "ExecStart=$0" 'StandardOutput=file:/dev/console' > tests.service
    exec "$SYSTEMD" --unit=tests.service --show-status=no --log-level=err
}

if [ $$ = 1 ]; then boot; else run_tests; fi
