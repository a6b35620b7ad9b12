fn main() {
    // Among other things, this keeps the addon loaded when a worker ends, since our threads go on.
    napi_build::setup();
}
