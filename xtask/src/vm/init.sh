# The guest's first process. `image.rs` puts the interpreter line and the variables above this.
set -e
"$BUSYBOX" mkdir -p /busybox /proc /sys /dev /tmp
"$BUSYBOX" --install -s /busybox
export PATH="$PATH:/busybox" PYTHONDONTWRITEBYTECODE=1
trap 'reboot -f' EXIT
chmod 1777 /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ip link set lo up

echo "guest: Linux $(uname -r)"
if CORRELATOR_LOG=correlator=debug "$CORRELATOR_BIN" run -- true 2> /tmp/load.log; then
    grep -o '[a-z_]*: [^:]* instructions verified' /tmp/load.log
else
    tail -n 60 /tmp/load.log
    exit
fi
"$GUEST_TESTS" --ignored --color never
"$LIVE_TESTS" --ignored --color never $FILTERS
echo "guest: passed"
