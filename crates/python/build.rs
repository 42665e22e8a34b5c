//! Links the extension as macOS needs it, with or without maturin.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "macos") {
        // The interpreter that loads it supplies Python's symbols.
        println!("cargo::rustc-link-arg-cdylib=-undefined");
        println!("cargo::rustc-link-arg-cdylib=dynamic_lookup");
        // Or it would be named by its path on the machine that built it.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/_native.abi3.so");
    }
}
