//! The wheel's program on an older Linux, under qemu.

use super::checks::{self, Run};
use crate::support::*;

const BUILD: &str = r#"
    mkdir -p root/{bin,proc,sys,dev,tmp,work,usr/bin}; chmod 1777 root/tmp root/work
    find . -maxdepth 1 -type f ! -name scoville -exec cp {} root/work \;
    mv root/work/init root
    for name in sh env timeout sleep mount setpriv cat grep rm; do cp -L "$(type -P $name)" root/bin; done
    cp -L /usr/bin/python3 root/usr/bin
    library=$(/usr/bin/python3 -c 'import os; print(os.path.dirname(os.__file__))')
    cp -r --parents $library/*.py $library/{encodings,collections,__pycache__} root
    ldd root/bin/* root/usr/bin/python3 wheel odd | grep -o '/lib[^ ]*' | sort -u | xargs cp -L --parents -t root
    (cd root && find . | cpio --quiet -o -H newc -R 0:0) >initramfs"#;

fn check(version: &str) {
    let Some((qemu, kernel)) = installed("qemu-x86").zip(installed(&format!("linux-{version}/kernel"))) else { return };
    let Some(scratch) = checks::prepared() else { return };
    scratch.sh(BUILD);
    let mut machine = scratch.command("timeout");
    machine.arg("1200").arg(qemu.join("usr/bin/qemu-system-x86_64")).arg("-kernel").arg(kernel);
    machine.arg("-L").arg(qemu.join("usr/share/seabios")).arg("-L").arg(qemu.join("usr/share/qemu"));
    machine.args("-accel tcg -cpu max -m 1500 -nic none -display none -vga none -monitor none -no-reboot".split(' '));
    // The guest's clock counts its instructions, so the load on this machine changes no share.
    machine.args([
        "-icount",
        "shift=2,sleep=off",
        "-initrd",
        "initramfs",
        "-serial",
        "stdio",
        "-serial",
        "file:printed",
    ]);
    machine.args(["-append", "console=ttyS0 quiet panic=-1 mitigations=off"]);
    let libraries = ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"].map(|dir| qemu.join(dir));
    machine.env("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap());
    let console = text(&output_of(machine.env("QEMU_MODULE_DIR", qemu.join("usr/lib/x86_64-linux-gnu/qemu"))).stdout);
    let printed = scratch.read("printed").replace('\r', "");
    let (root, ordinary) = printed.split_once("USER ordinary").unwrap_or_else(|| panic!("{console}{printed}"));
    for (printed, has_perf, sampler) in [(root, true, "bpf"), (ordinary, false, "outside")] {
        let run = Run { printed, has_perf };
        run.assert_right(&scratch);
        let attached = Report::parse(run.part("attach").as_bytes());
        assert!(attached.0["sampler"] == sampler && attached.percent_at("<string>", 2) > 60.0, "{attached}");
    }
}

#[test]
fn linux_5_10() {
    check("5.10");
}

#[test]
fn linux_6_1() {
    check("6.1");
}
