//! Tests through the real binaries.
