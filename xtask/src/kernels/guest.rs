//! One boot under QEMU: software emulation, one processor and no network device.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::kernel::Machine;
use super::transcript::{Outcome, Transcript};
use crate::process::stdout_of;

/// The guest kills a test after this long, by its own clock.
const TEST_SECONDS: u64 = 600;
/// A guest that says nothing for this long has hung.
const SILENCE: Duration = Duration::from_secs(3 * TEST_SECONDS);

/// The second line only saves time: with fixed addresses, QEMU translates a program once.
const BOOT: &str = "root=/dev/nvme0n1 rootwait rw init=/init panic=-1 quiet \
    norandmaps mitigations=off init_on_alloc=0 cryptomgr.notests";

pub(super) fn require_emulator(machine: &Machine) -> Result<()> {
    let found = stdout_of(Command::new(machine.emulator).arg("--version"));
    found.map(drop).with_context(|| format!("this needs Debian's {}", machine.emulator_package))
}

pub(super) fn boot(image: &Path, disk: &Path, log: &Path, run: &mut Transcript) -> Result<()> {
    let machine = run.kernel.machine;
    let mut log = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
    let (console, switch) = (machine.console, run.switch());
    let disk = disk.display().to_string().replace(',', ",,");
    let mut qemu = Command::new(machine.emulator)
        .args(machine.hardware)
        .args(["-accel", "tcg", "-smp", "1", "-m", "2G", "-nodefaults", "-nic", "none"])
        .args(["-display", "none", "-serial", "stdio", "-no-reboot"])
        // The guest's clock counts instructions, so a busy host sets off no timer early.
        .args(["-icount", "shift=3"])
        // What the guest writes is thrown away.
        .args(["-drive", &format!("file={disk},format=raw,if=none,id=disk,snapshot=on")])
        .args(["-device", "nvme,drive=disk,serial=disk", "-kernel"])
        .arg(image)
        .arg("-append")
        .arg(format!("{BOOT} console={console} namespaces={switch} seconds={TEST_SECONDS}"))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot start {}", machine.emulator))?;

    let console = BufReader::new(qemu.stdout.take().context("QEMU has no output")?);
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || console.split(b'\n').try_for_each(|it| sender.send(it.ok()?).ok()));
    let (mut since, mut written) = (Instant::now(), Ok(()));
    while let Ok(line) = lines.recv_timeout(SILENCE) {
        let line = String::from_utf8_lossy(&line).replace(|it: char| it.is_control(), "");
        written = written.and_then(|()| writeln!(log, "{line}"));
        if let Some((name, outcome, output)) = run.hear(&line) {
            eprintln!("{name}: {outcome:?} in {} s", since.elapsed().as_secs());
            if *outcome == Outcome::Failed {
                eprintln!("{output}");
            }
        }
        if line.starts_with("@@") {
            since = Instant::now();
        }
    }
    qemu.kill().and_then(|()| qemu.wait()).context("cannot end QEMU")?;
    written.context("cannot write the console's log")
}
