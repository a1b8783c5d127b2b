use threadle_tests::{Process, binary};

use super::{home, noise};
use crate::common::assert_holds;

/// Runs in a mount namespace of its own, where the data folder is a disk of three megabytes.
const SCRIPT: &str = r#"
set -e
threadle() { "$0" "$@"; }
mkdir "$THREADLE_DATA"
mount -t tmpfs -o size=3m tmpfs "$THREADLE_DATA"
threadle run review -p First.
threadle run chore -p - <large 2>too-large && exit 1
head -c 2000000 /dev/zero >"$THREADLE_DATA/ballast"
threadle run endless -p Go. --max-steps 100000 >/dev/null 2>midway && exit 1
rm "$THREADLE_DATA/ballast"
threadle store verify
id=$(threadle --json thread list | grep -o '[0-9A-Z]\{24\}' | head -n 1)
threadle thread exec "$id"
threadle store verify
"#;

#[test]
fn a_full_disk_fails_the_write_and_damages_nothing() {
    let home = home("");
    let unshare = || {
        let mut command = home.program("unshare");
        command.args(["--map-root-user", "--mount"]);
        command
    };
    if !unshare().args(["mount", "-t", "tmpfs", "tmpfs", "."]).status().is_ok_and(|it| it.success())
    {
        return threadle_tests::skip::<()>("this user cannot mount a tmpfs").unwrap_or_default();
    }
    home.write("work/large", noise(5 << 20));
    Process::spawn(unshare().args(["sh", "-c", SCRIPT]).arg(binary("threadle"))).finish().exits(0);
    for name in ["work/too-large", "work/midway"] {
        assert_holds(&home.read(name), &["the disk that holds the store is full"], &[]);
    }
}
