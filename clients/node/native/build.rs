fn main() {
    // Windows needs no flags for the linker. With MinGW, this would ask for a `libnode.dll` that
    // the addon does not use.
    if std::env::var_os("CARGO_CFG_WINDOWS").is_none() {
        napi_build::setup();
    }
}
