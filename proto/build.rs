//! Generates the bindings from the `.proto` files, with no need for `protoc`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

const PACKAGE: &str = "threadle/v1";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed={PACKAGE}");
    let entries = fs::read_dir(PACKAGE)?.map(|entry| Ok(entry?.path()));
    let mut files = entries.collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let descriptors = protox::compile(files, ["."])?;
    let encoded = descriptors.encode_to_vec();
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), &encoded)?;
    let mut methods = Vec::new();
    for service in descriptors.file.iter().flat_map(|file| &file.service) {
        let names = service.method.iter().map(|method| method.name());
        methods.extend(names.map(|method| format!("{}/{method}", service.name())));
    }
    methods.sort();
    fs::write(out.join("methods.rs"), format!("&{methods:?}"))?;

    tonic_prost_build::configure()
        .compile_well_known_types(true)
        .extern_path(".google.protobuf", "::pbjson_types")
        .btree_map(".")
        .compile_fds(descriptors)?;
    pbjson_build::Builder::new()
        .register_descriptors(&encoded)?
        .btree_map(["."])
        .emit_fields()
        .build(&[".threadle"])?;
    Ok(())
}
