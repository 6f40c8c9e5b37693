"""The interface to the Rust plugin: requests, calls, errors and interrupts."""
