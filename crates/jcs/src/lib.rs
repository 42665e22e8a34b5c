//! Strict JSON in, RFC 8785 bytes and digests out.
