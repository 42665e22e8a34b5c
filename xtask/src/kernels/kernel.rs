//! The kernels that can be booted, and the machines that they run on.

use anyhow::{Context, Result};

use crate::cross::Platform;

pub(super) struct Machine {
    /// Debian's name for the architecture.
    pub(super) debian: &'static str,
    /// What its tests are built for, unless `cargo test` builds them as they are.
    pub(super) cross: Option<Platform>,
    /// Whether the command's tests run too, beside the sandbox crate's.
    pub(super) runs_the_command: bool,
    pub(super) emulator: &'static str,
    pub(super) emulator_package: &'static str,
    /// A plain processor: vector units and pointer authentication are slow to emulate.
    pub(super) hardware: [&'static str; 4],
    pub(super) console: &'static str,
}

const X86_64: Machine = Machine {
    debian: "amd64",
    cross: if cfg!(target_arch = "x86_64") { None } else { Some(Platform::LinuxX64) },
    runs_the_command: true,
    emulator: "qemu-system-x86_64",
    emulator_package: "qemu-system-x86",
    hardware: ["-machine", "q35", "-cpu", "qemu64"],
    console: "ttyS0",
};

const AARCH64: Machine = Machine {
    debian: "arm64",
    cross: Some(Platform::LinuxArm64),
    runs_the_command: false,
    emulator: "qemu-system-aarch64",
    emulator_package: "qemu-system-arm",
    hardware: ["-machine", "virt", "-cpu", "cortex-a72"],
    console: "ttyAMA0",
};

pub(super) struct Kernel {
    pub(super) name: &'static str,
    /// How `uname -r` starts.
    pub(super) series: &'static str,
    /// Depends on the newest image. The cloud flavour has NVMe and ext4 built in, so it boots with
    /// no initial RAM disk.
    pub(super) package: &'static str,
    pub(super) machine: &'static Machine,
}

pub(super) const KERNELS: &[Kernel] = &[
    Kernel { name: "6.1", series: "6.1.", package: "linux-image-cloud-amd64", machine: &X86_64 },
    Kernel {
        name: "6.12",
        series: "6.12.",
        package: "linux-image-6.12-cloud-amd64",
        machine: &X86_64,
    },
    Kernel {
        name: "6.1-arm64",
        series: "6.1.",
        package: "linux-image-cloud-arm64",
        machine: &AARCH64,
    },
];

impl Kernel {
    pub(super) fn named(name: &str) -> Result<&'static Self> {
        KERNELS.iter().find(|kernel| kernel.name == name).with_context(|| {
            let names = Vec::from_iter(KERNELS.iter().map(|kernel| kernel.name));
            format!("no kernel is named {name}; try {}", names.join(", "))
        })
    }
}
