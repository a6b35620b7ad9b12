//! Compiles the description that gRPC reflection serves. protox is Rust, so building needs no
//! protoc.

use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=assets/rls.proto");
    let descriptors = protox::Compiler::new(["assets"])?
        .include_imports(true)
        .open_file("rls.proto")?
        .encode_file_descriptor_set();
    Ok(std::fs::write(
        PathBuf::from(std::env::var("OUT_DIR")?).join("rls.bin"),
        descriptors,
    )?)
}
