//! The code generated from `proto/`.

#[allow(dead_code, reason = "the protocol nests each request and response in a message that is never sent")]
pub mod tfplugin6 {
    tonic::include_proto!("tfplugin6");
}

pub mod control {
    tonic::include_proto!("plugin");
}
