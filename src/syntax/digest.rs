//! Hashes of bytes and of meaning.

use serde::Serialize;
use sha2::{Digest, Sha256};

/// SHA-256 in lower-case hex.
pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The first `length` hex digits of the SHA-256 of a value's JSON, whose keys are sorted.
pub fn of_json(value: &impl Serialize, length: usize) -> String {
    let mut digest = sha256(&serde_json::to_vec(value).unwrap_or_default());
    digest.truncate(length);
    digest
}

#[cfg(test)]
mod tests {
    /// A dependency that turned on serde_json's `preserve_order` would make every hash depend on key order.
    #[test]
    fn key_order_does_not_move_a_hash() {
        let hash = |text| super::of_json(&serde_json::from_str::<serde_json::Value>(text).unwrap(), 12);
        assert_eq!(hash(r#"{"a":1,"b":2}"#), hash(r#"{"b":2,"a":1}"#));
        assert_ne!(hash(r#"{"a":1,"b":2}"#), hash(r#"{"a":2,"b":1}"#));
    }
}
