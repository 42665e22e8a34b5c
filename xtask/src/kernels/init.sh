#!/bin/sh
# The guest's first process. It sets the conditions, tries each as the tests' user, and runs the
# tests. transcript.rs reads the lines that start with @@. $namespaces and $seconds come from the
# kernel's command line. If this script ends, the kernel panics and QEMU exits.
set -eu
export PATH=/usr/bin:/bin:/usr/sbin

busybox mount -t proc proc /proc
busybox mount -t sysfs sysfs /sys
busybox mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
busybox mount -t devpts devpts /dev/pts
busybox mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
chmod 1777 /tmp /var/tmp
chown tester:tester /home/tester
ldconfig
busybox ip link set lo up

echo 1 >/proc/sys/kernel/yama/ptrace_scope
[ "$namespaces" = on ] || echo 0 >/proc/sys/user/max_user_namespaces

# Some tests look for variables that cargo sets.
as_tester() {
    env -i -C /home/tester HOME=/home/tester PATH=/usr/bin:/bin \
        CARGO_PKG_NAME=tests CARGO_MANIFEST_DIR=/tests \
        timeout -s KILL "$seconds" setpriv --reuid tester --regid tester --clear-groups "$@"
}
on_if() { if as_tester "$@" 2>/dev/null; then echo on; else echo off; fi; }

echo "@@ fact kernel $(uname -r)"
echo "@@ fact user $(as_tester id -un)"
echo "@@ fact capabilities $(as_tester sed -n 's/^CapEff:\s*0*\(.\)/\1/p' /proc/self/status)"
echo "@@ fact interfaces $(ls -m /sys/class/net)"
echo "@@ fact namespaces $(on_if unshare --map-root-user --mount true)"
echo "@@ fact ptrace_scope $(cat /proc/sys/kernel/yama/ptrace_scope)"
# Yama lets a process open its own memory, but not its parent's.
echo "@@ fact yama $(on_if sh -c 'true </proc/$$/mem && ! head -c0 /proc/$$/mem')"
set -- $(echo '["support"]' | as_tester /tests/sandbox --actor)
echo "@@ fact level $2"
echo "@@ fact abi $3"

# Ignored tests need what `cargo xtask interop` installs.
while read -r suite picked; do
    "/tests/$suite" --list --ignored $picked >/run/ignored
    "/tests/$suite" --list $picked >/run/listed
    grep -vxFf /run/ignored /run/listed | sed -n "s/^\(.*\): test$/$suite::\1/p" | grep .
done </tests/suites >/run/all
grep -Ff /tests/filters /run/all >/run/chosen || true
[ ! -e /tests/demo ] || echo demo >>/run/chosen
echo "@@ plan $(wc -l </run/chosen)"

# Each in a process of its own, so that what it prints and how it ends are its alone.
while read -r name; do
    echo "@@ start $name"
    case $name in
    demo) set -- /tests/demo demo --json ;;
    *) set -- "/tests/${name%%::*}" --exact "${name#*::}" --nocapture ;;
    esac
    status=0
    as_tester "$@" </dev/null >/run/output 2>&1 || status=$?
    sed 's/^/| /;$a\' /run/output
    rm /run/output
    echo "@@ end $status"
done </run/chosen
echo "@@ done"
busybox reboot -f
